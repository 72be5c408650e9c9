/* Makes, stores and frees nodes. Freed ones are reused, so a steady loop never calls malloc. */
#include "graph/node.h"

#include <stdlib.h>
#include <string.h>

#include "graph/functions.h"
#include "graph/window.h"

enum { MAX_SPARE_NODES = 16384 };

static const size_t class_words[NODE_SIZE_CLASSES] = {
    4, 28, AFC_MAX_DIMS *(1 + sizeof(axis_map) / sizeof(int64_t))};

static inline node *allocate(graph *g, size_t word_count, bool will_grow) {
  int size_class = will_grow ? NODE_SIZE_CLASSES - 1 : 0;
  while (size_class < NODE_SIZE_CLASSES && class_words[size_class] < word_count)
    size_class++;
  node *n = size_class < NODE_SIZE_CLASSES ? g->spare[size_class].first : NULL;
  if (n) {
    g->spare[size_class].first = n->next_dead;
    g->spare[size_class].count--;
  } else {
    size_t room = size_class < NODE_SIZE_CLASSES ? class_words[size_class] : word_count;
    n = malloc(sizeof *n + room * sizeof(int64_t));
  }
  if (!n)
    return NULL;
  /* Only a window uses the rest of the union. */
  memset(n, 0, offsetof(node, buffer) + sizeof n->bits);
  memset(&n->visit, 0, sizeof *n - offsetof(node, visit));
  n->size_class = (uint8_t)size_class;
  n->word_count = (uint16_t)word_count;
  return n;
}

static void recycle(graph *g, node *n) {
  if (n->size_class == NODE_SIZE_CLASSES || g->spare[n->size_class].count == MAX_SPARE_NODES) {
    free(n);
    return;
  }
  n->next_dead = g->spare[n->size_class].first;
  g->spare[n->size_class].first = n;
  g->spare[n->size_class].count++;
}

static void release_all(graph *g, const node_inputs *inputs) {
  for (int i = 0; i < inputs->count; i++)
    node_release(g, inputs->at[i]);
}

node *node_refuse(graph *g, afc_status status, node_inputs inputs) {
  g->status = status;
  release_all(g, &inputs);
  return NULL;
}

static void note_depth(node *n, const node *input) {
  if (input->depth >= n->depth)
    n->depth = input->depth + 1;
}

void node_measure_depth(node *n) {
  n->depth = 0;
  for (int i = 0; node_input(n, i); i++)
    note_depth(n, node_input(n, i));
}

static void inherit_counted_axes(node *n, const node *input) {
  for (int from = 0; input->counted_axes >> from; from++)
    for (int axis = 0; input->counted_axes >> from & 1 && axis < n->rank; axis++)
      n->counted_axes |= (n->words[axis] == input->words[from]) << axis;
}

static inline void connect(graph *g, node *n, node *input) {
  n->reads_window |= input->reads_window;
  n->is_abstract |= input->is_abstract;
  if (input->kind == NODE_WINDOW && n->kind != NODE_WRITE)
    read_windows_add(g, input);
  note_depth(n, input);
  if (input->counted_axes)
    inherit_counted_axes(n, input);
}

static inline node *node_of_size(graph *g, node_kind kind, int op, afc_dtype dtype, int rank,
                                 const int64_t *shape, int64_t size, const node_inputs *inputs,
                                 size_t parameter_words) {
  node *n = allocate(g, (size_t)rank + parameter_words, is_composite(kind));
  if (!n)
    return node_refuse(g, fail_out_of_memory(), *inputs);
  bool is_empty = size == 0 && kind != NODE_WINDOW && kind != NODE_PLACEHOLDER;
  n->kind = is_empty ? NODE_BUFFER : kind;
  n->op = (uint8_t)op;
  n->dtype = dtype;
  n->rank = (uint8_t)rank;
  n->references = 1;
  n->size = size;
  n->clock = g->clock;
  for (int axis = 0; axis < rank; axis++)
    n->words[axis] = shape[axis];
  if (is_empty)
    release_all(g, inputs);
  else
    for (int i = 0; i < inputs->count; i++)
      connect(g, n, n->inputs[i] = inputs->at[i]);
  return n;
}

node *node_new(graph *g, node_kind kind, int op, afc_dtype dtype, const afc_dims *shape,
               node_inputs inputs, const void *parameters, size_t parameter_bytes) {
  for (int i = 0; i < inputs.count; i++)
    if (!inputs.at[i])
      return node_refuse(g, g->status, inputs);
  int64_t size;
  afc_status status = shape_size(shape, &size);
  if (status != AFC_OK)
    return node_refuse(g, status, inputs);
  node *n = node_of_size(g, kind, op, dtype, shape->count, shape->at, size, &inputs,
                         parameter_bytes / sizeof(int64_t));
  if (n && parameters && parameter_bytes)
    memcpy(n->words + n->rank, parameters, parameter_bytes);
  return n;
}

node *node_new_op_like(graph *g, op op, afc_dtype dtype, const node *model,
                       const node_inputs *inputs) {
  return node_of_size(g, NODE_OP, op, dtype, model->rank, model->words, model->size, inputs, 0);
}

node *node_new_many(graph *g, node_kind kind, afc_dtype dtype, const afc_dims *shape, int count,
                    node *const *inputs, const void *parameters, size_t parameter_bytes) {
  node_inputs first = {.count = count < MAX_INPUTS ? count : MAX_INPUTS};
  memcpy(first.at, inputs, (size_t)first.count * sizeof(node *));
  for (int i = first.count; i < count; i++)
    if (!inputs[i]) {
      while (count--)
        node_release(g, inputs[count]);
      return NULL;
    }
  int more = count - first.count;
  node *n = node_new(g, kind, 0, dtype, shape, first, NULL,
                     (1 + (size_t)more) * sizeof(int64_t) + parameter_bytes);
  if (!n || !n->size) {
    for (int i = first.count; i < count; i++)
      node_release(g, inputs[i]);
    return n;
  }
  int64_t *words = n->words + n->rank;
  *words++ = more;
  for (int i = first.count; i < count; i++) {
    *words++ = (intptr_t)inputs[i];
    connect(g, n, inputs[i]);
  }
  if (parameters)
    memcpy(words, parameters, parameter_bytes);
  else
    memset(words, 0, parameter_bytes);
  return n;
}

node *node_new_like(graph *g, const node *model, int count, node *const *inputs) {
  afc_dims shape = node_shape(model);
  const int64_t *own =
      node_parameters(model) + (has_many_inputs(model->kind) ? 1 + node_parameters(model)[0] : 0);
  size_t bytes = (size_t)(model->words + model->word_count - own) * sizeof *own;
  node_inputs few = {.count = count};
  for (int i = 0; i < count && i < MAX_INPUTS; i++)
    few.at[i] = inputs[i];
  node *n = has_many_inputs(model->kind)
                ? node_new_many(g, model->kind, model->dtype, &shape, count, inputs, own, bytes)
                : node_new(g, model->kind, model->op, model->dtype, &shape, few, own, bytes);
  if (n) {
    n->bits = model->bits;
    n->is_slice = model->is_slice;
    n->is_symbolic = model->is_symbolic;
  }
  return n;
}

void node_set_input(graph *g, node *n, int which, node *input) {
  node *old = node_input(n, which);
  if (which < MAX_INPUTS)
    n->inputs[which] = input;
  else
    n->words[n->rank + 1 + which - MAX_INPUTS] = (intptr_t)input;
  node_release(g, old);
}

buffer *node_take_buffer(graph *g, node *n) {
  g->orphaned_bytes -= node_stored_bytes(n);
  buffer *data = n->buffer;
  n->buffer = NULL;
  return data;
}

static void forget_window(graph *g, node *n) {
  const window *w = &n->window;
  read_windows_remove(g, n);
  if (w->import && --w->import->windows == 0) {
    w->import->next = g->ended_imports;
    g->ended_imports = w->import;
  }
}

void node_release(graph *g, node *n) {
  if (!n || --n->references > 0)
    return;
  n->next_dead = NULL;
  while (n) {
    node *rest = n->next_dead;
    node *input;
    if (n->kind == NODE_OUTPUT)
      *output_entry(n) = NULL;
    else if (n->kind == NODE_FUNCTION && function_header_of(n)->cache)
      function_header_of(n)->cache->dispose(function_header_of(n)->cache);
    for (int i = 0; (input = node_input(n, i)); i++)
      if (--input->references == 0) {
        input->next_dead = rest;
        rest = input;
      }
    if (node_stored_bytes(n))
      pool_release(g->pool, node_take_buffer(g, n));
    else if (n->kind == NODE_WINDOW)
      forget_window(g, n);
    window_forget_targets(n);
    recycle(g, n);
    n = rest;
  }
}

void node_list_release(graph *g, node_list *list) {
  FOR_ITEMS (n, *list)
    node_release(g, *n);
  free(list->at);
  *list = (node_list){0};
}

void node_store(graph *g, node *n, buffer *data) {
  if (n->kind == NODE_OUTPUT)
    *output_entry(n) = NULL;
  for (int i = MAX_INPUTS; node_input(n, i); i++)
    node_release(g, node_input(n, i));
  n->kind = NODE_BUFFER;
  n->buffer = data;
  n->word_count = n->rank;
  n->op = 0;
  n->depth = 0;
  n->reads_window = n->is_slice = n->is_symbolic = false;
  if (n->handles == 0)
    g->orphaned_bytes += node_stored_bytes(n);
  for (int i = 0; i < MAX_INPUTS; i++) {
    node_release(g, n->inputs[i]);
    n->inputs[i] = NULL;
  }
}

afc_status node_become(graph *g, node *n, node *expansion) {
  if (expansion &&
      (expansion->references > 1 || !expansion->inputs[0] || expansion->dtype != n->dtype)) {
    afc_dims shape = node_shape(n);
    expansion = node_new(g, NODE_OP, OP_cast, n->dtype, &shape, INPUTS(expansion), NULL, 0);
  }
  if (!expansion)
    return g->status;
  for (int i = MAX_INPUTS; node_input(expansion, i); i++) /* these are copied with the words */
    node_retain(node_input(expansion, i));
  for (int i = MAX_INPUTS; node_input(n, i); i++)
    node_release(g, node_input(n, i));
  n->kind = expansion->kind;
  n->op = expansion->op;
  n->clock = expansion->clock;
  n->word_count = expansion->word_count;
  memcpy(n->words, expansion->words, n->word_count * sizeof *n->words);
  for (int i = 0; i < MAX_INPUTS; i++) {
    node *old = n->inputs[i];
    n->inputs[i] = expansion->inputs[i];
    expansion->inputs[i] = old;
  }
  node_measure_depth(n);
  node_release(g, expansion);
  return AFC_OK;
}

void graph_close(graph *g) {
  free(g->gathered.at);
  for (int size_class = 0; size_class < NODE_SIZE_CLASSES; size_class++)
    for (node *n = g->spare[size_class].first, *next; n; n = next) {
      next = n->next_dead;
      free(n);
    }
}

afc_dims node_shape(const node *n) {
  afc_dims shape;
  shape.count = n->rank;
  for (int axis = 0; axis < n->rank; axis++)
    shape.at[axis] = n->words[axis];
  return shape;
}
