#include "graph/calls.h"

#include <string.h>

enum { MAX_VIEWS = 32 }; /* so that recording stays linear */

static node *new_call(graph *g, const call_request *r, array_type type, int result_count,
                      const array_type *results) {
  int64_t words[sizeof(call_header) / sizeof(int64_t) + MAX_CALL_RESULTS + MAX_CALL_SETTINGS];
  call_header header = {{r->library}, (int64_t)(r->setting_bytes / sizeof *words), result_count};
  size_t count = sizeof header / sizeof *words;
  memcpy(words, &header, sizeof header);
  for (int i = 0; i < result_count; i++) {
    words[count] = dtype_bytes(results[i].dtype);
    for (int axis = 0; axis < results[i].shape.count; axis++)
      words[count] *= results[i].shape.at[axis];
    count++;
  }
  memcpy(words + count, r->settings, r->setting_bytes);
  return node_new_many(g, NODE_CALL, type.dtype, &type.shape, r->input_count, r->inputs, words,
                       count * sizeof *words + r->setting_bytes);
}

node *node_call(graph *g, call_request request, array_type result) {
  return new_call(g, &request, result, 0, NULL);
}

void node_call_many(graph *g, call_request request, int count, const array_type *types,
                    node **results) {
  node *call = new_call(g, &request, (array_type){AFC_BOOL, AFC_NO_DIMS}, count, types);
  for (int i = 0; i < count; i++)
    results[i] = node_new(g, NODE_RESULT, i, types[i].dtype, &types[i].shape,
                          INPUTS(node_retain(call)), NULL, 0);
  node_release(g, call);
}

bool layout_merges(const layout *l, const int64_t *shape, int first, int count, int64_t *stride) {
  int64_t length = 1;
  *stride = 0;
  for (int axis = first + count - 1; axis >= first; length *= shape[axis--])
    if (length == 1 && shape[axis] > 1)
      *stride = l->strides[axis];
    else if (shape[axis] > 1 && l->strides[axis] != *stride * length)
      return false;
  return true;
}

/* Each of these two turns the layout of a node's input into the node's own, if it has one. */
static bool follow_view(const node *view, const layout *from, layout *to) {
  const node *input = view->inputs[0];
  for (int axis = 0; axis < input->rank; axis++) {
    axis_map map = ((const axis_map *)node_parameters(view))[axis];
    if (input->words[axis] == 1)
      continue;
    int64_t length = map.source == NO_AXIS ? 1 : view->words[map.source];
    bool is_whole = map.offset == 0 && length <= input->words[axis];
    if (map.divisor != 1 || (map.border != NO_BORDER && !is_whole))
      return false;
    to->offset += map.offset * from->strides[axis];
    if (map.source != NO_AXIS)
      to->strides[map.source] += map.step * from->strides[axis];
    if (map.window != NO_AXIS)
      to->strides[map.window] += from->strides[axis];
  }
  return true;
}

/* The axes of both shapes fall into runs of equal size, from the last. */
static bool follow_reshape(const node *reshape, const layout *from, layout *to) {
  const node *input = reshape->inputs[0];
  for (int end = input->rank, axis = reshape->rank; end > 0 && axis > 0;) {
    int first = end - 1, own_first = axis;
    int64_t size = input->words[first], own_size = 1, stride;
    while (own_size != size)
      if (own_size < size)
        own_size *= reshape->words[--own_first];
      else
        size *= input->words[--first];
    if (!layout_merges(from, input->words, first, end - first, &stride))
      return false;
    for (; axis > own_first; stride *= reshape->words[axis])
      to->strides[--axis] = stride;
    end = first;
  }
  return true;
}

static layout own_layout(node *n) {
  layout l = {.base = n};
  if (n->kind == NODE_WINDOW)
    memcpy(l.strides, node_parameters(n), n->rank * sizeof *l.strides);
  else
    dense_strides(n->rank, n->words, l.strides);
  return l;
}

static bool is_stored_anyway(const node *n) {
  return !node_is_pending(n) || n->kind == NODE_CALL || n->kind == NODE_RESULT ||
         n->kind == NODE_SCATTER || (n->kind == NODE_OVERLAY && n->holders);
}

layout layout_of(node *n) { return layout_within(n, 2); }

layout layout_within(node *n, int times) {
  node *views[MAX_VIEWS];
  int count = 0;
  for (; node_kinds[n->kind].is_view && count < MAX_VIEWS; n = n->inputs[0])
    views[count++] = n;
  layout l = own_layout(n);
  while (count-- > 0) {
    node *view = views[count];
    layout next = {l.base, .offset = l.offset};
    /* A small part of a pending array costs less to compute than the whole. */
    bool follows = (is_stored_anyway(l.base) || l.base->size / times <= view->size) &&
                   (view->kind == NODE_VIEW ? follow_view : follow_reshape)(view, &l, &next);
    l = follows ? next : own_layout(view);
  }
  return l;
}
