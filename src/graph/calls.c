#include "graph/calls.h"

#include <string.h>

enum { MAX_VIEWS = 32 }; /* so that recording stays linear */

node *node_call(graph *g, const library_call *call, afc_dtype dtype, const afc_dims *shape,
                node_inputs inputs, const void *settings, size_t settings_bytes) {
  int64_t words[1 + MAX_CALL_SETTINGS] = {(intptr_t)call};
  memcpy(words + 1, settings, settings_bytes);
  return node_new(g, NODE_CALL, 0, dtype, shape, inputs, words, sizeof *words + settings_bytes);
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

/* Each of these two takes the layout of the node's input, and gives the node's own if it has one.
 */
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

layout layout_of(node *n) {
  node *views[MAX_VIEWS];
  int count = 0;
  for (; node_kinds[n->kind].is_view && count < MAX_VIEWS; n = n->inputs[0])
    views[count++] = n;
  layout l = own_layout(n);
  while (count-- > 0) {
    node *view = views[count];
    layout next = {l.base, .offset = l.offset};
    /* A small part of a pending array costs less to compute than the whole. */
    bool follows = (!node_is_pending(l.base) || l.base->size / 2 <= view->size) &&
                   (view->kind == NODE_VIEW ? follow_view : follow_reshape)(view, &l, &next);
    l = follows ? next : own_layout(view);
  }
  return l;
}
