/* Records counts: of each integer, of the elements in each bin, and of those that are not 0. */
#include "ops/composed.h"

#include <inttypes.h>
#include <math.h>

#include "graph/elementwise.h"
#include "graph/generators.h"
#include "graph/indexing.h"
#include "graph/reductions.h"

node *node_count_positions(graph *g, node *positions, int64_t length, bool drops) {
  if (!positions)
    return NULL;
  afc_dims shape = node_shape(positions);
  if (positions->size)
    return node_scatter_anew(g, SCATTER_count, length, node_constant(g, AFC_I64, 1, &shape),
                             positions, drops);
  return node_constant_for(g, positions, AFC_I64, 0, &AFC_DIMS(length));
}

node *node_bincount(graph *g, node *input, int64_t length) {
  if (is_inexact(input->dtype))
    return node_fail(g, input, AFC_ERROR_DTYPE,
                     "counts integers, not %s; afc_histogram counts floats",
                     afc_dtype_name(input->dtype));
  if (length < 0)
    return node_fail(g, input, AFC_ERROR_ARGUMENT,
                     "the length %" PRId64 " is negative; it must be 0 or more", length);
  if (length == 0 && input->size)
    return node_fail(g, input, AFC_ERROR_INDEX, "the length is 0, so every value is out of range");
  bool drops = dtype_lowest(input->dtype) < 0 || dtype_highest(input->dtype) >= (uint64_t)length;
  return node_count_positions(g, drops ? node_counted_positions(g, input, length) : input, length,
                              drops);
}

/* The number of the edge that lies nearest to each element. */
static node *nearest_edge(graph *g, node *x, int64_t bins, double low, double high) {
  double scale = (double)bins / (high - low), largest = fmax(fabs(low), fabs(high));
  bool fits_f32 =
      x->dtype != AFC_F64 && largest * scale < 0x1p19 && largest < 0x1p100 && scale < 0x1p100;
  afc_dtype work = fits_f32 ? AFC_F32 : AFC_F64;
  node *above = NODE_OP(g, subtract, node_cast(g, x, work), node_real(g, work, low));
  node *place = NODE_OP(g, fma, above, node_real(g, work, scale), node_real(g, work, 0.5));
  return node_cast(g, place, bins < INT32_MAX ? AFC_I32 : AFC_I64);
}

static node *computed_edge(graph *g, node *number, afc_dtype dtype, double low, double width) {
  node *offset = NODE_OP(g, multiply, node_cast(g, number, AFC_F64), node_real(g, AFC_F64, width));
  return node_cast(g, NODE_OP(g, add, offset, node_real(g, AFC_F64, low)), dtype);
}

/* NumPy's own edge, which is worked out in f64 and then rounded. Rounding to f16 costs more than
 * looking the edge up in a table. */
static node *edge_at(graph *g, node *number, afc_dtype dtype, int64_t bins, double low,
                     double high) {
  double width = (high - low) / (double)bins;
  if (!number || dtype != AFC_F16 || bins >= number->size)
    return computed_edge(g, number, dtype, low, width);
  node *edges = computed_edge(g, node_positions(g, AFC_DIMS(bins + 1)), dtype, low, width);
  node *edge =
      edges ? node_take(g, edges, array_operand(number), TAKE_SLICES, 0, AFC_BORDER_CLAMP) : NULL;
  node_release(g, number);
  return edge;
}

node *node_histogram(graph *g, node *input, int64_t bins, double low, double high) {
  if (bins < 1)
    return node_fail(g, input, AFC_ERROR_ARGUMENT, "needs at least 1 bin, not %" PRId64, bins);
  if (!isfinite(high - low) || low > high)
    return node_fail(g, input, AFC_ERROR_ARGUMENT,
                     "the range of the bins, from %g to %g, must rise and be finite", low, high);
  REQUIRE(g, dtype_check_ordered(input->dtype), input);
  if (low == high) {
    low -= 0.5;
    high += 0.5;
  }
  afc_dtype dtype = !is_float(input->dtype)    ? AFC_F64
                    : input->dtype == AFC_BF16 ? AFC_F32
                                               : input->dtype;
  node *x = node_cast(g, input, dtype);
  if (!x)
    return NULL;
  node *nearest = nearest_edge(g, node_retain(x), bins, low, high);
  afc_dtype whole = nearest ? nearest->dtype : AFC_I64;
  node *edge = edge_at(g, node_retain(nearest), dtype, bins, low, high);
  node *is_below = node_cast(g, NODE_OP(g, less, node_retain(x), edge), whole);
  node *bin =
      NODE_OP(g, maximum, NODE_OP(g, subtract, nearest, is_below), node_integer(g, whole, 0));
  bin = NODE_OP(g, minimum, bin, node_integer(g, whole, bins - 1));
  node *reaches = NODE_OP(g, greater_equal, node_retain(x), node_real(g, dtype, low));
  node *is_counted =
      NODE_OP(g, logical_and, reaches, NODE_OP(g, less_equal, x, node_real(g, dtype, high)));
  return node_count_positions(g, NODE_OP(g, where, is_counted, bin, node_integer(g, whole, -1)),
                              bins, true);
}

node *node_count_nonzero(graph *g, node *input, const afc_dims *axes, bool keepdims) {
  return node_reduce(g, node_cast(g, input, AFC_BOOL), REDUCE_sum, axes, keepdims);
}
