#include "graph/window.h"

node *node_window(graph *g, const window *memory, afc_dtype dtype, const afc_dims *shape,
                  const int64_t *strides) {
  node *n = node_new(g, NODE_WINDOW, 0, dtype, shape, NO_INPUTS, strides,
                     (size_t)shape->count * sizeof *strides);
  if (!n)
    return NULL;
  n->reads_window = true;
  n->window =
      (window){.address = memory->address, .writable = memory->writable, .import = memory->import};
  if (memory->import)
    memory->import->windows++;
  return n;
}

region window_region(const node *n) {
  return (region){(uintptr_t)n->window.address, dtype_bytes(n->dtype), n->rank, n->words,
                  node_parameters(n)};
}

bool window_is_dense(const node *n) {
  int64_t dense[AFC_MAX_DIMS];
  dense_strides(n->rank, n->words, dense);
  for (int axis = 0; axis < n->rank && n->size; axis++)
    if (n->words[axis] > 1 && node_parameters(n)[axis] != dense[axis])
      return false;
  return true;
}
