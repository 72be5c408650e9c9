#include "api/storing.h"

#include <stdlib.h>

#include "api/imports.h"
#include "core/error.h"
#include "graph/elementwise.h"
#include "jit/evaluate.h"

/* The bytes in buffers under a node that no handle holds, and that no earlier call has counted. */
static int64_t orphans_under(engine *e, node *n) {
  size_t first = e->walk.order.count;
  int64_t bytes = 0;
  if (walk_add(&e->walk, &e->graph, n, false) != AFC_OK)
    return 0;
  for (size_t i = first; i < e->walk.order.count; i++) {
    const node *under = e->walk.order.at[i];
    bytes += under->kind == NODE_BUFFER && under->handles == 0 ? node_bytes(under) : 0;
  }
  return bytes;
}

static const char *reason_to_store(engine *e, node *n, bool is_short_of_memory) {
  /* Only the ends of chains, and never early where that could change the value. */
  if (!n || !n->inputs[0] || n->references != n->handles || n->reads_window)
    return NULL;
  if (n->reruns == MAX_RERUNS && n->was_passed)
    return "evaluations keep computing its growing chain again";
  if (is_short_of_memory && orphans_under(e, n) >= 2 * node_bytes(n))
    return "its pending work holds too much memory";
  return NULL;
}

/* Evaluates arrays that the caller has left pending at a growing cost. It says whether it did. A
 * failure here is none of the caller's: the array stays pending. */
static bool relieve(context *c, bool is_out_of_memory) {
  engine *e = &c->engine;
  int64_t budget = e->pool.limit ? e->pool.limit : e->pool.source->total_bytes;
  if (e->graph.orphaned_bytes < c->tolerated_orphans)
    c->tolerated_orphans = e->graph.orphaned_bytes;
  bool is_short = is_out_of_memory || e->graph.orphaned_bytes - c->tolerated_orphans > budget / 4;
  if (!is_short && !e->graph.has_reruns)
    return false;

  char error[ERROR_MESSAGE_BYTES];
  snprintf(error, sizeof error, "%s", afc_last_error());
  VECTOR(node *) chosen = {0};
  walk_begin(&e->walk, &e->graph);
  for (size_t i = 0; i < c->handles.slots.count; i++) {
    node *n = c->handles.slots.at[i].node;
    const char *reason = reason_to_store(e, n, is_short);
    if (reason && vector_push(&chosen, n) == AFC_OK)
      engine_log(e, "cut at an array of shape %s: %s", SHAPE_TEXT(n), reason);
  }
  bool relieved = chosen.count && evaluate(e, chosen.count, chosen.at, NULL) == AFC_OK;
  free(chosen.at);
  error_restore(error);
  e->graph.has_reruns = false;
  if (is_short)
    c->tolerated_orphans = e->graph.orphaned_bytes;
  return relieved;
}

afc_status store_nodes(context *c, size_t count, node *const *nodes) {
  bool is_needed = false;
  for (size_t i = 0; i < count; i++)
    is_needed |= node_is_pending(nodes[i]);
  if (!is_needed)
    return AFC_OK;
  TRY(context_check_not_capturing(c));
  afc_status status = evaluate(&c->engine, count, nodes, NULL);
  if (status == AFC_ERROR_MEMORY && relieve(c, true))
    status = evaluate(&c->engine, count, nodes, NULL);
  if (status == AFC_OK)
    relieve(c, false);
  imports_collect(c);
  return status;
}

static afc_status fill(context *c, device *mover, const void *data, node *n) {
  buffer *b;
  afc_status status = pool_acquire(&c->engine.pool, node_bytes(n), &b);
  if (status == AFC_ERROR_MEMORY && relieve(c, true))
    status = pool_acquire(&c->engine.pool, node_bytes(n), &b);
  TRY(status);
  node_store(graph_of(c), n, b);
  TRY(mover->methods->copy(mover, b->address, data, (size_t)b->bytes));
  relieve(c, false);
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
