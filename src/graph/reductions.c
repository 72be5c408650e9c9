#include "graph/reductions.h"

#include "core/error.h"
#include "graph/elementwise.h"
#include "graph/parts.h"
#include "graph/views.h"

enum {
  MIN_PIVOTED = 4,
  MAX_PIVOTED = 1 << 30,
  MAX_HELD_ROW = 1 << 17, /* by the largest of GPU kernels */
  MAX_HELD_COLUMN = 1 << 14,
};

typedef struct reduced_axes {
  uint32_t mask;
  int64_t count; /* of the elements that go into each result */
  afc_dims shape;
} reduced_axes;

static afc_status resolve(const node *input, const afc_dims *axes, bool keepdims, reduced_axes *r) {
  TRY(axes_resolve(axes, input->rank, &r->mask));
  r->count = 1;
  r->shape.count = 0;
  for (int axis = 0; axis < input->rank; axis++) {
    bool reduced = r->mask >> axis & 1;
    r->count *= reduced ? input->words[axis] : 1;
    if (!reduced || keepdims)
      r->shape.at[r->shape.count++] = reduced ? 1 : input->words[axis];
  }
  return AFC_OK;
}

/* The input has the dtype that the reduction computes in. */
static node *reduce(graph *g, node *input, reduction reduction, const reduced_axes *r) {
  if (!input)
    return NULL;
  afc_dtype dtype = finds_position(reduction) ? AFC_I64 : input->dtype;
  if (r->count == 0) {
    node_release(g, input);
    bool is_one = reduction == REDUCE_prod || reduction == REDUCE_min;
    return node_constant(g, dtype, bits_from_integer(dtype, is_one), &r->shape);
  }
  int64_t mask = r->mask;
  return node_new(g, NODE_REDUCE, reduction, dtype, &r->shape, INPUTS(input), &mask, sizeof mask);
}

/* ---- Squared distances from the mean ---- */

/* The first element that goes into each result. */
static node *first_elements(graph *g, node *input, const reduced_axes *r) {
  view v = view_identity(input);
  for (int axis = 0; axis < input->rank; axis++)
    v.shape.at[axis] = r->mask >> axis & 1 ? 1 : v.shape.at[axis];
  return node_view(g, input, &v);
}

/* Stored floats that are narrower than f64 need only two plain sums, of their distances from any
 * one of them: what then cancels is at most the count, and f64 has the digits for that. */
static node *deviations(graph *g, node *input, const reduced_axes *r) {
  if (!input)
    return NULL;
  if (is_complex(input->dtype)) {
    node *real = deviations(g, NODE_OP(g, real, node_retain(input)), r);
    return NODE_OP(g, add, real, deviations(g, NODE_OP(g, imag, input), r));
  }
  bool is_narrow = is_float(input->dtype) && input->dtype != AFC_F64;
  if (!is_narrow || node_is_pending(input) || r->count <= MIN_PIVOTED || r->count > MAX_PIVOTED)
    return reduce(g, node_cast(g, input, AFC_F64), REDUCE_deviations, r);
  node *pivot = node_cast(g, first_elements(g, node_retain(input), r), AFC_F64);
  node *distance = NODE_OP(g, subtract, node_cast(g, input, AFC_F64), pivot);
  node *squares = reduce(g, NODE_OP(g, square, node_retain(distance)), REDUCE_sum, r);
  node *excess = NODE_OP(g, divide, NODE_OP(g, square, reduce(g, distance, REDUCE_sum, r)),
                         node_real(g, AFC_F64, (double)r->count));
  return NODE_OP(g, maximum, NODE_OP(g, subtract, squares, excess), node_real(g, AFC_F64, 0));
}

static bool is_op(const node *n, op op) { return n->kind == NODE_OP && n->op == op; }

/* The x of (x - mean(x))^2 with the mean along these axes, if the node is that; or NULL. */
static node *centred_array(const node *n, const reduced_axes *r) {
  bool is_square = is_op(n, OP_square) || (is_op(n, OP_multiply) && n->inputs[0] == n->inputs[1]);
  if (!is_square || !is_op(n->inputs[0], OP_subtract) || n->reads_window) /* it might be stale */
    return NULL;
  node *x = n->inputs[0]->inputs[0], *mean = n->inputs[0]->inputs[1];
  if (!is_op(mean, OP_divide) || x->size != n->size || x->rank != n->rank)
    return NULL;
  const node *sum = mean->inputs[0], *count = mean->inputs[1];
  bool is_mean = sum->kind == NODE_REDUCE && sum->op == REDUCE_sum && sum->inputs[0] == x &&
                 node_parameters(sum)[0] == r->mask && count->kind == NODE_CONSTANT &&
                 bits_to_double(count->dtype, count->bits) == (double)r->count;
  bool is_aligned = mean->rank == sum->rank && (sum->rank == x->rank || !(r->mask & (r->mask + 1)));
  return is_mean && is_aligned ? x : NULL;
}

/* What squared distances from the rounded mean have more than those from the true one. */
static node *rounding_excess(graph *g, node *x, node *mean, const reduced_axes *r) {
  node *count = node_real(g, AFC_F64, (double)r->count);
  node *sum = reduce(g, node_cast(g, node_retain(x), AFC_F64), REDUCE_sum, r);
  node *rounded = node_cast(g, node_reshape(g, node_retain(mean), &r->shape), AFC_F64);
  node *error = NODE_OP(g, subtract, NODE_OP(g, divide, sum, node_retain(count)), rounded);
  return NODE_OP(g, multiply, NODE_OP(g, square, error), count);
}

/* Where no kernel could hold the elements until their mean is known, this saves reading them again.
 */
static node *sum_of(graph *g, node *input, const reduced_axes *r) {
  if (!input)
    return NULL;
  if (is_complex(input->dtype)) {
    node *real = sum_of(g, NODE_OP(g, real, node_retain(input)), r);
    return NODE_OP(g, complex, real, sum_of(g, NODE_OP(g, imag, input), r));
  }
  bool is_one_row = 2 * r->mask == 1U << input->rank;
  node *x = r->count > (is_one_row ? MAX_HELD_ROW : MAX_HELD_COLUMN) && is_float(input->dtype)
                ? centred_array(input, r)
                : NULL;
  if (!x)
    return reduce(g, input, REDUCE_sum, r);
  node *sum = deviations(g, node_retain(x), r);
  if (input->dtype == AFC_F32)
    sum = NODE_OP(g, add, sum, rounding_excess(g, x, input->inputs[0]->inputs[1], r));
  sum = node_cast(g, sum, input->dtype);
  node_release(g, input);
  return sum;
}

/* ---- The public reductions ---- */

static afc_status check_choice(const node *input, reduction reduction, const afc_dims *axes,
                               const reduced_axes *r) {
  TRY(dtype_check_ordered(input->dtype));
  if (finds_position(reduction) && axes->count != 1 && axes->count != AFC_ALL_AXES.count)
    return fail(AFC_ERROR_ARGUMENT, "takes one axis or AFC_ALL_AXES, not %s", DIMS_TEXT(axes));
  if (r->count == 0)
    return fail(
        AFC_ERROR_SHAPE,
        "an empty axis of shape %s has no element to choose; each reduced axis needs at least one",
        SHAPE_TEXT(input));
  return AFC_OK;
}

node *node_reduce(graph *g, node *input, reduction reduction, const afc_dims *axes, bool keepdims) {
  if (!input)
    return NULL;
  reduced_axes r;
  REQUIRE(g, resolve(input, axes, keepdims, &r), input);
  afc_dtype dtype = input->dtype;
  if (reduction != REDUCE_sum && reduction != REDUCE_prod)
    REQUIRE(g, check_choice(input, reduction, axes, &r), input);
  else if (!is_inexact(dtype))
    dtype = kind_of(dtype) == KIND_UNSIGNED ? AFC_U64 : AFC_I64;
  input = node_cast(g, input, is_half(dtype) ? AFC_F32 : dtype);
  node *result = reduction == REDUCE_sum ? sum_of(g, input, &r) : reduce(g, input, reduction, &r);
  return finds_position(reduction) ? result : node_cast(g, result, dtype);
}

node *node_sum_in_dtype(graph *g, node *input, const afc_dims *axes) {
  if (!input || input->dtype == AFC_BOOL)
    return input ? node_truth(g, input, REDUCE_max, axes, false) : NULL;
  reduced_axes r;
  REQUIRE(g, resolve(input, axes, false, &r), input);
  return sum_of(g, input, &r);
}

node *node_truth(graph *g, node *input, reduction reduction, const afc_dims *axes, bool keepdims) {
  reduced_axes r;
  REQUIRE(g, resolve(input, axes, keepdims, &r), input);
  return reduce(g, node_cast(g, input, AFC_BOOL), reduction, &r);
}

node *node_mean(graph *g, node *input, const afc_dims *axes, bool keepdims) {
  reduced_axes r;
  REQUIRE(g, resolve(input, axes, keepdims, &r), input);
  afc_dtype dtype = is_inexact(input->dtype) ? input->dtype : AFC_F64;
  afc_dtype work = is_half(dtype) ? AFC_F32 : dtype;
  node *sum = sum_of(g, node_cast(g, input, work), &r);
  if (r.count > 1 << 24) /* f32 cannot hold the count */
    work = promote_pair(work, AFC_F64);
  node *count = node_real(g, part_dtype(work), (double)r.count);
  return node_cast(g, node_partwise(g, OP_divide, node_cast(g, sum, work), count), dtype);
}

node *node_variance(graph *g, node *input, const afc_dims *axes, bool keepdims, double correction,
                    bool root) {
  reduced_axes r;
  REQUIRE(g, resolve(input, axes, keepdims, &r), input);
  afc_dtype dtype = is_inexact(input->dtype) ? part_dtype(input->dtype) : AFC_F64;
  node *squares = deviations(g, input, &r);
  double freedom = (double)r.count - correction;
  node *variance = NODE_OP(g, divide, squares, node_real(g, AFC_F64, freedom < 0 ? 0 : freedom));
  return node_cast(g, root ? NODE_OP(g, sqrt, variance) : variance, dtype);
}
