/* Records the steps of a selection by a mask, and of afc_unique. The caller waits for the count. */
#include "ops/composed.h"

#include "graph/along_axes.h"
#include "graph/combine.h"
#include "graph/elementwise.h"
#include "graph/generators.h"
#include "graph/indexing.h"
#include "graph/views.h"

/* No more than `count` are stored, even if a window has changed since they were counted. */
node *node_compact(graph *g, node *mask, node *input, int64_t count) {
  afc_dims line = AFC_DIMS(mask ? mask->size : 0);
  mask = node_reshape(g, mask, &line);
  input = node_reshape(g, input, &line);
  node *chosen = node_scatter_anew(g, SCATTER_compact, count, input, mask, true);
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
  afc_dtype whole = size <= INT32_MAX ? AFC_I32 : AFC_I64;
  node *started = node_running_sum(g, node_cast(g, is_start, whole));
  node *numbers = NODE_OP(g, subtract, started, node_integer(g, whole, 1));
  return node_scatter_anew(g, SCATTER_place, size, node_cast(g, numbers, AFC_I64), order, false);
}
