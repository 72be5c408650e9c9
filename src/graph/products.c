#include "graph/products.h"

#include <inttypes.h>

#include "core/error.h"
#include "graph/blas.h"
#include "graph/elementwise.h"
#include "graph/reductions.h"

/* Narrow integers wrap to the same result in 32 bits. */
static afc_dtype summing_dtype(afc_dtype dtype) {
  return is_half(dtype) ? AFC_F32 : is_integer(dtype) && dtype_bytes(dtype) < 4 ? AFC_I32 : dtype;
}

afc_status factor_sum(graph *g, factor *f, label_set kept) {
  if (!(labels_of(f) & ~kept))
    return AFC_OK;
  labels own = {0}, remaining = {0};
  labels_append(&own, &f->labels, UINT64_MAX);
  labels_append(&remaining, &own, kept);
  TRY(factor_arrange(g, f, &own));
  afc_dims axes = {0};
  for (int axis = 0; axis < own.count; axis++)
    if (!has_label(kept, own.at[axis]))
      axes.at[axes.count++] = axis;
  afc_dtype dtype = f->array->dtype;
  node *sum = node_sum_in_dtype(g, node_cast(g, f->array, summing_dtype(dtype)), &axes);
  *f = (factor){node_cast(g, sum, dtype), remaining};
  return f->array ? AFC_OK : g->status;
}

static afc_status contract_by_kernel(graph *g, contraction *c, node **result) {
  bool needs_room = c->order.count + c->depth.count > AFC_MAX_DIMS;
  labels all = {0};
  labels_append(&all, &c->order, needs_room ? c->sets[0] | c->sets[1] : UINT64_MAX);
  c->order = all;
  labels_append(&all, &c->depth, UINT64_MAX);
  TRY(factor_arrange(g, &c->factors[0], &all));
  TRY(factor_arrange(g, &c->factors[1], &all));
  afc_dtype dtype = c->factors[0].array->dtype, wide = summing_dtype(dtype);
  node *left = node_cast(g, node_retain(c->factors[0].array), wide);
  node *right = node_cast(g, node_retain(c->factors[1].array), wide);
  node *terms =
      node_op(g, is_float(wide) && c->depth.count ? OP_product : OP_multiply, INPUTS(left, right));
  afc_dims axes = {.count = c->depth.count};
  for (int i = 0; i < axes.count; i++)
    axes.at[i] = c->order.count + i;
  *result = node_cast(g, axes.count ? node_sum_in_dtype(g, terms, &axes) : terms, dtype);
  return *result ? AFC_OK : g->status;
}

static afc_status contract(graph *g, contraction *c, node **result) {
  label_set kept = 0;
  for (int i = 0; i < c->order.count; i++)
    kept |= (label_set)1 << c->order.at[i];
  TRY(rank_check(c->order.count));
  for (int side = 0; side < 2; side++) {
    TRY(factor_sum(g, &c->factors[side], kept | labels_of(&c->factors[!side])));
    c->sets[side] = labels_of(&c->factors[side]);
  }
  labels_append(&c->depth, &c->factors[0].labels, c->sets[0] & ~kept);
  TRY(contract_by_library(g, c, result));
  return *result ? AFC_OK : contract_by_kernel(g, c, result);
}

factor factor_product(graph *g, factor left, factor right, const labels *wanted,
                      const int64_t *extents) {
  if (!left.array || !right.array)
    return (factor){.array = node_refuse(g, g->status, INPUTS(left.array, right.array))};
  contraction c = {{left, right}, .order = *wanted, .extents = extents};
  node *result = NULL;
  afc_status status = contract(g, &c, &result);
  g->status = status == AFC_OK ? g->status : status;
  node_release(g, c.factors[0].array);
  node_release(g, c.factors[1].array);
  return (factor){result, c.order};
}

/* ---- a @ b. A batch axis is labelled with its place in the result. ---- */

enum { ROW = AFC_MAX_DIMS, DEPTH, COLUMN, MATMUL_LABELS };

static int batch_rank(const node *n) { return n->rank > 2 ? n->rank - 2 : 0; }

static labels matrix_labels(int own_batches, int batches, int first, int second) {
  labels l = {0};
  for (; l.count < own_batches; l.count++)
    l.at[l.count] = (uint8_t)(batches - own_batches + l.count);
  if (first != NO_AXIS)
    l.at[l.count++] = (uint8_t)first;
  if (second != NO_AXIS)
    l.at[l.count++] = (uint8_t)second;
  return l;
}

static afc_status check_matmul(const node *left, const node *right, afc_dims *batch) {
  if (!left->rank || !right->rank)
    return fail(AFC_ERROR_SHAPE, "shapes %s and %s need an axis each; afc_multiply takes scalars",
                SHAPE_TEXT(left), SHAPE_TEXT(right));
  int64_t columns = left->words[left->rank - 1], rows = right->words[batch_rank(right)];
  if (columns != rows)
    return fail(AFC_ERROR_SHAPE,
                "shapes %s and %s do not multiply: %" PRId64 " columns meet %" PRId64
                " rows, and they must be as many",
                SHAPE_TEXT(left), SHAPE_TEXT(right), columns, rows);
  *batch = node_shape(left);
  batch->count = batch_rank(left);
  if (shape_broadcast(batch, batch_rank(right), right->words) != AFC_OK)
    return fail(AFC_ERROR_SHAPE,
                "the batches of shapes %s and %s do not broadcast; all axes but the last two must "
                "be equal or 1",
                SHAPE_TEXT(left), SHAPE_TEXT(right));
  return AFC_OK;
}

node *node_matmul(graph *g, node *left, node *right) {
  afc_dims shape;
  REQUIRE(g, check_matmul(left, right, &shape), NULL);
  int batches = shape.count;
  int row = left->rank > 1 ? ROW : NO_AXIS, column = right->rank > 1 ? COLUMN : NO_AXIS;
  int64_t extents[MATMUL_LABELS];
  for (int axis = 0; axis < batches; axis++)
    extents[axis] = shape.at[axis];
  extents[DEPTH] = left->words[left->rank - 1];
  if (row != NO_AXIS)
    extents[ROW] = shape.at[shape.count++] = left->words[left->rank - 2];
  if (column != NO_AXIS)
    extents[COLUMN] = shape.at[shape.count++] = right->words[right->rank - 1];
  afc_dtype dtype = promote_pair(left->dtype, right->dtype);
  if (!left->size || !right->size)
    return node_constant(g, dtype, 0, &shape);
  labels wanted = matrix_labels(batches, batches, row, column);
  factor result = factor_product(g,
                                 (factor){node_cast(g, node_retain(left), dtype),
                                          matrix_labels(batch_rank(left), batches, row, DEPTH)},
                                 (factor){node_cast(g, node_retain(right), dtype),
                                          matrix_labels(batch_rank(right), batches, DEPTH, column)},
                                 &wanted, extents);
  if (result.array)
    REQUIRE(g, factor_arrange(g, &result, &wanted), result.array);
  return result.array;
}
