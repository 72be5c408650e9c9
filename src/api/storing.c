#include "api/storing.h"

#include "api/imports.h"
#include "core/error.h"
#include "graph/elementwise.h"
#include "jit/evaluate.h"

afc_status store_nodes(context *c, size_t count, node *const *nodes) {
  bool is_needed = false;
  for (size_t i = 0; i < count; i++)
    is_needed |= node_is_pending(nodes[i]);
  if (!is_needed)
    return AFC_OK;
  TRY(context_check_not_capturing(c));
  afc_status status = evaluate(&c->engine, count, nodes, NULL);
  if (status == AFC_ERROR_MEMORY && chains_check_all(c, true))
    status = evaluate(&c->engine, count, nodes, NULL);
  if (status == AFC_OK) {
    chains_check_held(c);
    chains_check_all(c, false);
  }
  imports_collect(c);
  return status;
}

static afc_status fill(context *c, device *mover, const void *data, node *n) {
  buffer *b;
  afc_status status = pool_acquire(&c->engine.pool, node_bytes(n), &b);
  if (status == AFC_ERROR_MEMORY && chains_check_all(c, true))
    status = pool_acquire(&c->engine.pool, node_bytes(n), &b);
  TRY(status);
  node_store(graph_of(c), n, b);
  TRY(mover->methods->copy(mover, b->address, data, (size_t)b->bytes));
  chains_check_all(c, false);
  return AFC_OK;
}

node *store_copy(context *c, device *mover, const void *data, afc_dtype dtype,
                 const afc_dims *shape) {
  graph *g = graph_of(c);
  REQUIRE(g, context_check_not_capturing(c), NULL);
  node *n = node_new(g, NODE_BUFFER, 0, dtype, shape, NO_INPUTS, NULL, 0);
  if (n && n->size)
    REQUIRE(g, fill(c, mover, data, n), n);
  return n;
}

node *store_snapshot(context *c, node *n) {
  graph *g = graph_of(c);
  afc_dims shape = node_shape(n);
  node *copy = node_copy(g, node_retain(n), n->dtype, &shape);
  if (copy)
    REQUIRE(g, store_nodes(c, 1, &copy), copy);
  return copy;
}

const void *stored_address(const node *n) {
  static const max_align_t nothing; /* an empty array has no data, but NULL would mean failure */
  return !n->size                 ? &nothing
         : n->kind == NODE_WINDOW ? (void *)n->window.address
                                  : n->buffer->address;
}
