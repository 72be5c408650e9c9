/* Records the steps of a selection by a mask, and of afc_unique. The caller waits for the count. */
#include "ops/composed.h"

#include "graph/along_axes.h"
#include "graph/combine.h"
#include "graph/elementwise.h"
#include "graph/generators.h"
#include "graph/indexing.h"
#include "graph/views.h"

/* The position of the last true element so far among the true ones, but below `limit`. */
static node *last_true(graph *g, node *mask, int64_t limit) {
  afc_dtype whole = mask && mask->size <= INT32_MAX ? AFC_I32 : AFC_I64;
  node *count = node_running_sum(g, node_cast(g, mask, whole));
  return NODE_OP(g, subtract, NODE_OP(g, minimum, count, node_integer(g, whole, limit)),
                 node_integer(g, whole, 1));
}

node *node_compact(graph *g, node *mask, node *input, int64_t count) {
  afc_dims line = AFC_DIMS(mask ? mask->size : 0);
  mask = node_reshape(g, mask, &line);
  node *place = last_true(g, node_retain(mask), count);
  place = NODE_OP(g, where, mask, place, node_integer(g, place ? place->dtype : AFC_I64, -1));
  input = node_reshape(g, input, &line);
  node *chosen = node_scatter_anew(g, SCATTER_place, count, input, place, true);
  if (chosen)
    chosen->counted_axes = 1;
  return chosen;
}

node *node_run_starts(graph *g, node *sorted) {
  if (!sorted)
    return NULL;
  int64_t size = sorted->size;
  node *is_first =
      NODE_OP(g, equal, node_positions(g, AFC_DIMS(size)), node_integer(g, AFC_I64, 0));
  node *before = node_order_keys(g, node_part(g, node_retain(sorted), 0, -1, size));
  return NODE_OP(g, logical_or, is_first,
                 NODE_OP(g, not_equal, node_order_keys(g, sorted), before));
}

node *node_run_lengths(graph *g, node *starts, int64_t end) {
  if (!starts)
    return NULL;
  int64_t count = starts->size;
  node *ends = node_pad(g, node_retain(starts), &AFC_DIMS(0), &AFC_DIMS(1), integer_operand(end));
  return NODE_OP(g, subtract, node_part(g, ends, 0, 1, count), starts);
}

node *node_run_numbers(graph *g, node *is_start, node *order) {
  int64_t size = order ? order->size : 0;
  return node_scatter_anew(g, SCATTER_place, size,
                           node_cast(g, last_true(g, is_start, size), AFC_I64), order, false);
}
