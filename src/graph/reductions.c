#include "graph/reductions.h"

#include "core/error.h"
#include "graph/elementwise.h"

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

static afc_status check_choice(const node *input, reduction reduction, const afc_dims *axes,
                               const reduced_axes *r) {
  if (finds_position(reduction) && axes->count != 1 && axes->count != AFC_ALL_AXES.count)
    return fail(AFC_ERROR_ARGUMENT, "takes one axis or AFC_ALL_AXES, not %s", DIMS_TEXT(axes));
  if (r->count == 0)
    return fail(AFC_ERROR_SHAPE, "an empty axis of shape %s has no element to choose",
                SHAPE_TEXT(input));
  return AFC_OK;
}

node *node_reduce(graph *g, node *input, reduction reduction, const afc_dims *axes, bool keepdims) {
  reduced_axes r;
  REQUIRE(g, resolve(input, axes, keepdims, &r), input);
  afc_dtype dtype = input->dtype;
  if (reduction != REDUCE_sum && reduction != REDUCE_prod)
    REQUIRE(g, check_choice(input, reduction, axes, &r), input);
  else if (!is_float(dtype))
    dtype = kind_of(dtype) == KIND_UNSIGNED ? AFC_U64 : AFC_I64;
  node *result = reduce(g, node_cast(g, input, is_half(dtype) ? AFC_F32 : dtype), reduction, &r);
  return finds_position(reduction) ? result : node_cast(g, result, dtype);
}

node *node_truth(graph *g, node *input, reduction reduction, const afc_dims *axes, bool keepdims) {
  reduced_axes r;
  REQUIRE(g, resolve(input, axes, keepdims, &r), input);
  return reduce(g, node_cast(g, input, AFC_BOOL), reduction, &r);
}

node *node_mean(graph *g, node *input, const afc_dims *axes, bool keepdims) {
  reduced_axes r;
  REQUIRE(g, resolve(input, axes, keepdims, &r), input);
  afc_dtype dtype = is_float(input->dtype) ? input->dtype : AFC_F64;
  afc_dtype work = is_half(dtype) ? AFC_F32 : dtype;
  node *sum = reduce(g, node_cast(g, input, work), REDUCE_sum, &r);
  if (r.count > 1 << 24) /* f32 cannot hold the count */
    work = AFC_F64;
  node *count = node_real(g, work, (double)r.count);
  return node_cast(g, NODE_OP(g, divide, node_cast(g, sum, work), count), dtype);
}

node *node_variance(graph *g, node *input, const afc_dims *axes, bool keepdims, double correction,
                    bool root) {
  reduced_axes r;
  REQUIRE(g, resolve(input, axes, keepdims, &r), input);
  afc_dtype dtype = is_float(input->dtype) ? input->dtype : AFC_F64;
  node *squares = reduce(g, node_cast(g, input, AFC_F64), REDUCE_deviations, &r);
  double freedom = (double)r.count - correction;
  node *variance = NODE_OP(g, divide, squares, node_real(g, AFC_F64, freedom < 0 ? 0 : freedom));
  return node_cast(g, root ? NODE_OP(g, sqrt, variance) : variance, dtype);
}
