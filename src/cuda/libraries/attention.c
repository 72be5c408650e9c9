/* Attention of halves by cuDNN. Its fused engines recognize a graph by its exact operations, so
 * this one has those that NVIDIA's own front end records, in the same order.
 *
 * Checked with 9.19: a query that sees nothing gives zeros, a NaN in a value past the count reaches
 * the result, and a count of 0 writes nothing. The front end gives the oldest version below. */
#include "kernel/attention.h"

#include <math.h>

#include "core/dims.h"
#include "core/error.h"
#include "core/integers.h"
#include "cuda/libraries/cudnn.h"

// clang-format off
enum { POINTWISE, POINTWISE_OPERATION = 13, MATMUL = 18, MATMUL_OPERATION, REDUCTION = 21, REDUCTION_OPERATION };
enum {
  POINTWISE_MODE, POINTWISE_PRECISION, POINTWISE_AXIS = 9,
  POINTWISE_OF = 750, POINTWISE_X, POINTWISE_B, POINTWISE_Y, POINTWISE_ALPHA1, POINTWISE_ALPHA2, POINTWISE_T = 758,
  MATMUL_PRECISION = 1500,
  MATMUL_A = 1520, MATMUL_B, MATMUL_C, MATMUL_OF, MATMUL_ROWS = 1525, MATMUL_COLUMNS, MATMUL_DEPTH,
  REDUCTION_OPERATOR = 1600, REDUCTION_PRECISION,
  REDUCTION_X = 1610, REDUCTION_Y, REDUCTION_OF,
};
enum { ADD, MUL, DIV = 6, SUB = 9, EXP = 13, LOG = 15, CMP_GE = 303, CMP_LT, AND = 400, INDEX = 501, SELECT = 601 };
enum { REDUCE_ADD, REDUCE_MAX = 3 };
// clang-format on

enum { Q, K, V, OUT, MASK, SCALE, HIDDEN, QUERY_COUNT, KEY_COUNT, OPERANDS };
enum { BATCHES, HEADS, ROWS, COLUMNS, RANK };
enum { MAX_WIDTH = 256, MAX_WORKSPACE_BYTES = 64 << 20 };
enum { HIDES_WITH_INFINITY = 91002 }; /* 9.10.2; before 9.10 a mask could not hold -inf */

/* ---- The graph ---- */

typedef struct scores_graph {
  cudnn_builder *builder;
  const attention_problem *problem;
  int64_t scores[RANK], rows[RANK]; /* the extents of the scores, and of one value for each row */
} scores_graph;

static cudnn_descriptor dense(const scores_graph *g, int operand, afc_dtype dtype,
                              const int64_t *extents) {
  int64_t strides[RANK];
  dense_strides(RANK, extents, strides);
  return cudnn_describe_tensor(g->builder,
                               (cudnn_tensor){operand, dtype, RANK, extents, strides, false});
}

static cudnn_descriptor scalar(const scores_graph *g, int operand, afc_dtype dtype) {
  static const int64_t ones[RANK] = {1, 1, 1, 1};
  return cudnn_describe_tensor(g->builder, (cudnn_tensor){operand, dtype, RANK, ones, ones, true});
}

/* An axis that is not stepped through has an extent of 1, and cuDNN still checks its stride. */
static cudnn_descriptor stored(const scores_graph *g, int operand, const strided *s, int64_t heads,
                               int64_t rows, int64_t columns) {
  const attention_types *t = &g->problem->types;
  int64_t extents[RANK] = {g->scores[BATCHES], heads, rows, columns};
  int64_t strides[RANK] = {s->batch, s->head, s->row, 1}, span = round_up(columns, 8);
  for (int axis = ROWS; axis >= BATCHES; axis--) {
    extents[axis] = strides[axis] ? extents[axis] : 1;
    strides[axis] = strides[axis] ? strides[axis] : span;
    span = max64(span, strides[axis] * extents[axis]);
  }
  if (operand == K) { /* which it takes transposed */
    extents[ROWS] = columns;
    extents[COLUMNS] = rows;
    strides[COLUMNS] = strides[ROWS];
    strides[ROWS] = 1;
  }
  afc_dtype dtype = (afc_dtype)(operand == MASK ? t->mask_dtype : t->dtype);
  return cudnn_describe_tensor(g->builder,
                               (cudnn_tensor){operand, dtype, RANK, extents, strides, false});
}

typedef struct pointwise {
  int mode;
  cudnn_descriptor x, b, t;
  afc_dtype dtype, precision;
  int64_t axis; /* of INDEX */
} pointwise;

static cudnn_descriptor apply(const scores_graph *g, const int64_t *extents, pointwise p) {
  static const float one = 1;
  cudnn_builder *b = g->builder;
  cudnn_descriptor result = dense(g, CUDNN_VIRTUAL, p.dtype, extents);
  cudnn_descriptor how =
      CUDNN_DESCRIBE(b, POINTWISE, CUDNN_ENUM(POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, p.mode),
                     CUDNN_DTYPE(POINTWISE_PRECISION, p.precision),
                     CUDNN_INTEGERS(POINTWISE_AXIS, p.mode == INDEX, &p.axis));
  cudnn_add_operation(b,
                      CUDNN_DESCRIBE(b, POINTWISE_OPERATION, CUDNN_LINK(POINTWISE_OF, how),
                                     CUDNN_LINK(POINTWISE_X, p.x), CUDNN_LINK(POINTWISE_B, p.b),
                                     CUDNN_LINK(POINTWISE_T, p.t), CUDNN_LINK(POINTWISE_Y, result),
                                     {POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1, &one},
                                     {POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1, &one}));
  return result;
}

/* An op on the scores, or on something of their shape. */
static cudnn_descriptor on_scores(const scores_graph *g, int mode, afc_dtype dtype,
                                  cudnn_descriptor x, cudnn_descriptor b) {
  return apply(g, g->scores, (pointwise){mode, x, b, NULL, dtype, dtype, 0});
}

static cudnn_descriptor reduce_rows(const scores_graph *g, int op, cudnn_descriptor x) {
  cudnn_builder *b = g->builder;
  cudnn_descriptor result = dense(g, CUDNN_VIRTUAL, AFC_F32, g->rows);
  cudnn_descriptor how = CUDNN_DESCRIBE(
      b, REDUCTION, CUDNN_ENUM(REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, op),
      CUDNN_DTYPE(REDUCTION_PRECISION, AFC_F32));
  cudnn_add_operation(b,
                      CUDNN_DESCRIBE(b, REDUCTION_OPERATION, CUDNN_LINK(REDUCTION_OF, how),
                                     CUDNN_LINK(REDUCTION_X, x), CUDNN_LINK(REDUCTION_Y, result)));
  return result;
}

/* The counts, if any, cut the rows short, and the axis that `cut` names. */
static void multiply(const scores_graph *g, cudnn_descriptor left, cudnn_descriptor right,
                     cudnn_descriptor result, const cudnn_descriptor counts[2], int cut) {
  cudnn_builder *b = g->builder;
  cudnn_descriptor how = CUDNN_DESCRIBE(b, MATMUL, CUDNN_DTYPE(MATMUL_PRECISION, AFC_F32));
  cudnn_add_operation(
      b, CUDNN_DESCRIBE(b, MATMUL_OPERATION, CUDNN_LINK(MATMUL_OF, how), CUDNN_LINK(MATMUL_A, left),
                        CUDNN_LINK(MATMUL_B, right), CUDNN_LINK(MATMUL_C, result),
                        CUDNN_LINK(MATMUL_ROWS, counts[0]), CUDNN_LINK(cut, counts[1])));
}

static cudnn_descriptor places(const scores_graph *g, cudnn_descriptor scores, int axis,
                               afc_dtype precision) {
  return apply(g, g->scores, (pointwise){INDEX, scores, NULL, NULL, AFC_I32, precision, axis});
}

static cudnn_descriptor hide(const scores_graph *g, cudnn_descriptor scores,
                             cudnn_descriptor hidden, cudnn_descriptor is_seen) {
  return apply(g, g->scores, (pointwise){SELECT, scores, hidden, is_seen, AFC_F32, AFC_F32, 0});
}

static cudnn_descriptor mask_scores(const scores_graph *g, cudnn_descriptor scores,
                                    const cudnn_descriptor counts[2]) {
  const attention_layout *l = &g->problem->layout;
  if (g->problem->types.mask_dtype != NO_MASK)
    scores = on_scores(g, ADD, AFC_F32, scores,
                       stored(g, MASK, &l->mask, g->scores[HEADS], l->queries, l->keys));
  cudnn_descriptor hidden = scalar(g, HIDDEN, AFC_F32);
  if (l->has_count) {
    cudnn_descriptor row = places(g, scores, ROWS, AFC_I32);
    cudnn_descriptor column = places(g, scores, COLUMNS, AFC_I32);
    row = on_scores(g, CMP_LT, AFC_BOOL, row, counts[0]);
    column = on_scores(g, CMP_LT, AFC_BOOL, column, counts[1]);
    scores = hide(g, scores, hidden, on_scores(g, AND, AFC_BOOL, row, column));
  }
  if (!l->is_causal)
    return scores;
  cudnn_descriptor row = places(g, scores, ROWS, AFC_F32);
  cudnn_descriptor column = places(g, scores, COLUMNS, AFC_F32);
  if (l->has_count || l->queries != l->keys) {
    row = on_scores(g, ADD, AFC_I32, row, l->has_count ? counts[1] : scalar(g, KEY_COUNT, AFC_I32));
    row =
        on_scores(g, SUB, AFC_I32, row, l->has_count ? counts[0] : scalar(g, QUERY_COUNT, AFC_I32));
  }
  return hide(g, scores, hidden, on_scores(g, CMP_GE, AFC_BOOL, row, column));
}

/* Nothing reads the logarithm of each row's total, but the engines look for it. */
static cudnn_descriptor softmax(const scores_graph *g, cudnn_descriptor scores) {
  cudnn_descriptor greatest = reduce_rows(g, REDUCE_MAX, scores);
  cudnn_descriptor weights =
      on_scores(g, EXP, AFC_F32, on_scores(g, SUB, AFC_F32, scores, greatest), NULL);
  cudnn_descriptor total = reduce_rows(g, REDUCE_ADD, weights);
  cudnn_descriptor log =
      apply(g, g->rows, (pointwise){LOG, total, NULL, NULL, AFC_F32, AFC_F32, 0});
  apply(g, g->rows, (pointwise){ADD, greatest, log, NULL, AFC_F32, AFC_F32, 0});
  return apply(
      g, g->scores,
      (pointwise){DIV, weights, total, NULL, (afc_dtype)g->problem->types.dtype, AFC_F32, 0});
}

static void describe(cudnn_builder *b, const void *settings) {
  const attention_problem *p = settings;
  const attention_layout *l = &p->layout;
  int64_t heads = l->key_heads * l->group, of_counts[RANK] = {l->batches, 1, 1, 1};
  scores_graph g = {
      b, p, {l->batches, heads, l->queries, l->keys}, {l->batches, heads, l->queries, 1}};
  cudnn_descriptor q = stored(&g, Q, &l->q, heads, l->queries, p->types.width);
  cudnn_descriptor k = stored(&g, K, &l->k, l->key_heads, l->keys, p->types.width);
  cudnn_descriptor v = stored(&g, V, &l->v, l->key_heads, l->keys, p->types.value_width);
  cudnn_descriptor out = stored(&g, OUT, &l->out, heads, l->queries, p->types.value_width);
  cudnn_descriptor counts[2] = {NULL, NULL};
  for (int i = 0; i < 2 && l->has_count; i++)
    counts[i] = dense(&g, QUERY_COUNT + i, AFC_I32, of_counts);
  cudnn_descriptor scores = dense(&g, CUDNN_VIRTUAL, AFC_F32, g.scores);
  multiply(&g, q, k, scores, counts, MATMUL_COLUMNS);
  scores = on_scores(&g, MUL, AFC_F32, scores, scalar(&g, SCALE, AFC_F32));
  multiply(&g, softmax(&g, mask_scores(&g, scores, counts)), v, out, counts, MATMUL_DEPTH);
}

/* ---- The call ---- */

/* `shape` gets the problem without what each run binds, so that those runs share a plan. */
static cudnn_request request_for(const attention_problem *p, attention_problem *shape) {
  attention_layout *l = &shape->layout;
  *shape = *p;
  l->q.offset = l->k.offset = l->v.offset = l->mask.offset = 0;
  l->scale = 0;
  return (cudnn_request){describe, shape, sizeof *shape, MAX_WORKSPACE_BYTES, false};
}

static afc_status accept(device *base, const attention_problem *p, bool *is_accepted) {
  const attention_layout *l = &p->layout;
  bool hides = p->types.mask_dtype != NO_MASK || l->is_causal || l->has_count;
  int version = 0;
  *is_accepted = false;
  if (max64(p->types.width, p->types.value_width) <= MAX_WIDTH && l->scale > 0 &&
      max64(l->queries, l->keys) <= INT32_MAX)
    TRY(cudnn_open((cuda_device *)base, &version));
  if (version < (hides ? HIDES_WITH_INFINITY : 1))
    return AFC_OK;
  attention_problem shape;
  cudnn_request request = request_for(p, &shape);
  return cudnn_supports((cuda_device *)base, &request, is_accepted);
}

static afc_status attend(device *base, const void *settings, call_memory *m) {
  const attention_problem *p = settings;
  const attention_layout *l = &p->layout;
  afc_dtype dtype = (afc_dtype)p->types.dtype;
  float scale = (float)l->scale, hidden = -INFINITY;
  int32_t lengths[] = {(int32_t)l->queries, (int32_t)l->keys};
  cudnn_operand operands[OPERANDS] = {[Q] = {element_at(m->inputs[INPUT_Q], dtype, l->q.offset)},
                                      [K] = {element_at(m->inputs[INPUT_K], dtype, l->k.offset)},
                                      [V] = {element_at(m->inputs[INPUT_V], dtype, l->v.offset)},
                                      [OUT] = {m->outputs[0]},
                                      [SCALE] = {&scale},
                                      [HIDDEN] = {l->is_causal || l->has_count ? &hidden : NULL}};
  if (p->types.mask_dtype != NO_MASK)
    operands[MASK].address =
        element_at(m->inputs[INPUT_MASK], (afc_dtype)p->types.mask_dtype, l->mask.offset);
  for (int i = 0; i < 2; i++)
    if (l->has_count)
      operands[QUERY_COUNT + i].address =
          element_at(m->inputs[INPUT_COUNT], AFC_I32, i * attention_count_row(l));
    else if (l->is_causal && l->queries != l->keys)
      operands[QUERY_COUNT + i].address = &lengths[i];
  attention_problem shape;
  cudnn_request request = request_for(p, &shape);
  return cudnn_run((cuda_device *)base, &request, m, OPERANDS, operands);
}

/* Measured on an H200. cuDNN neither splits the keys nor packs a group of heads into a tile. */
const attention_methods cudnn_attention = {{"cuDNN attention", false, attend, true},
                                           accept,
                                           .min_queries = 65,
                                           .min_rows = 4096,
                                           .min_counted_rows = 1024};
