/* cuDNN's graphs of attention, an operation at a time. As in cuDNN 9.19, a row that sees nothing
 * gives zeros, and values past a count of keys are still multiplied by their weights of 0. */
#include "cudnn.h"

#include <stdlib.h>

// clang-format off
enum { POINTWISE = 13, MATMUL = 19, REDUCTION = 22 };
enum {
  POINTWISE_MODE, POINTWISE_AXIS = 9,
  POINTWISE_OF = 750, POINTWISE_X, POINTWISE_B, POINTWISE_Y, POINTWISE_T = 758,
  MATMUL_A = 1520, MATMUL_B, MATMUL_C, MATMUL_DEPTH = 1527,
  REDUCTION_OPERATOR = 1600, REDUCTION_X = 1610, REDUCTION_Y, REDUCTION_OF,
};
enum { ADD, MUL, DIV = 6, SUB = 9, EXP = 13, LOG = 15, CMP_GE = 303, CMP_LT, AND = 400, INDEX = 501, SELECT = 601 };
enum { FLOAT, HALF = 2, INT32 = 4, BFLOAT16 = 9 };
// clang-format on
enum { HEADS = 1, ROWS, COLUMNS, RANK, MAX_TENSORS = 40 };

typedef struct tensor {
  const descriptor *descriptor;
  void *origin; /* NULL if it is virtual */
  bool is_by_value;
  uint32_t value;
  int type;
  int64_t extents[RANK], strides[RANK], size;
  double *elements; /* in row-major order */
} tensor;

typedef struct attention {
  const descriptor *graph;
  int count;
  tensor tensors[MAX_TENSORS];
} attention;

static const descriptor *follow_if_set(const descriptor *d, int name) {
  for (int i = 0; i < d->count; i++)
    if (d->attributes[i].name == name)
      return follow(d, name);
  return NULL;
}

static tensor *find_tensor(attention *a, const descriptor *d) {
  for (int i = 0; i < a->count; i++)
    if (a->tensors[i].descriptor == d)
      return &a->tensors[i];
  return NULL;
}

static cudaDataType float_type(const tensor *t) {
  return t->type == HALF ? CUDA_R_16F : t->type == BFLOAT16 ? CUDA_R_16BF : CUDA_R_32F;
}

static void add_tensor(attention *a, const descriptor *d, const descriptor *pack) {
  if (!d || find_tensor(a, d))
    return;
  tensor *t = &a->tensors[a->count++];
  *t = (tensor){d, .type = get(d, DATA_TYPE)->number, .size = 1};
  bool is_virtual = false, is_aligned = true;
  for (int i = 0; i < d->count; i++) {
    is_virtual |= d->attributes[i].name == IS_VIRTUAL;
    t->is_by_value |= d->attributes[i].name == IS_BY_VALUE;
  }
  for (int i = 0; i < get(pack, PACK_IDS)->count; i++)
    if (get(pack, PACK_IDS)->integers[i] == get(d, UNIQUE_ID)->integers[0])
      t->origin = get(pack, PACK_POINTERS)->pointers[i];
  for (int axis = 0; axis < RANK; axis++) {
    t->size *= t->extents[axis] = get(d, DIMENSIONS)->integers[axis];
    t->strides[axis] = get(d, STRIDES)->integers[axis];
    is_aligned &= t->strides[axis] == 1 ||
                  (t->strides[axis] > 0 && t->strides[axis] % (t->type == FLOAT ? 4 : 8) == 0);
  }
  if (t->is_by_value && t->origin)
    memcpy(&t->value, t->origin, sizeof t->value);
  else if (!is_virtual && (!t->origin || !is_aligned || (uintptr_t)t->origin % 16))
    standin_abort("a tensor of cuDNN's attention is missing, or is not aligned");
}

static int64_t unravel(const tensor *t, int64_t element, int64_t *index) {
  int64_t place = 0;
  for (int axis = RANK; axis-- > 0; element /= t->extents[axis])
    place += (index[axis] = element % t->extents[axis]) * t->strides[axis];
  return place;
}

/* An axis of 1 broadcasts, and each of fewer heads serves a run of the result's. */
static double read_at(const tensor *t, const tensor *result, const int64_t *index) {
  int64_t place = 0, element = 0;
  for (int axis = 0; t && axis < RANK; axis++) {
    int64_t at = axis == HEADS          ? index[axis] * t->extents[axis] / result->extents[axis]
                 : t->extents[axis] > 1 ? index[axis]
                                        : 0;
    place += at * t->strides[axis];
    element = element * t->extents[axis] + at;
  }
  if (!t || t->elements)
    return t ? t->elements[element] : 0;
  const void *origin = t->is_by_value ? &t->value : t->origin;
  return t->type == INT32 ? ((const int32_t *)origin)[place]
                          : creal(read_number(origin, float_type(t), place));
}

static double combine(int mode, double x, double b, double t) {
  switch (mode) {
  case ADD: return x + b;
  case MUL: return x * b;
  case DIV: return b == 0 ? 0 : x / b;
  case SUB: return b == -INFINITY ? x : x - b;
  case EXP: return exp(x);
  case LOG: return log(x);
  case CMP_GE: return x >= b;
  case CMP_LT: return x < b;
  case AND: return x != 0 && b != 0;
  case SELECT: return t != 0 ? x : b;
  default: standin_abort("cuDNN's pointwise mode %d is not modelled", mode);
  }
}

/* For each kind of operation, the attributes of its result and of its operands. */
static const int *tensor_names(const descriptor *op) {
  static const int names[][4] = {{POINTWISE_Y, POINTWISE_X, POINTWISE_B, POINTWISE_T},
                                 {MATMUL_C, MATMUL_A, MATMUL_B, MATMUL_DEPTH},
                                 {REDUCTION_Y, REDUCTION_X, -1, -1}};
  return names[op->type == POINTWISE ? 0 : op->type == MATMUL ? 1 : 2];
}

static double compute(const descriptor *op, tensor *const *t, const int64_t *at) {
  if (op->type == POINTWISE) {
    const descriptor *how = follow(op, POINTWISE_OF);
    int mode = get(how, POINTWISE_MODE)->number;
    return mode == INDEX
               ? (double)at[get(how, POINTWISE_AXIS)->integers[0]]
               : combine(mode, read_at(t[1], *t, at), read_at(t[2], *t, at), read_at(t[3], *t, at));
  }
  int64_t depth = t[1]->extents[COLUMNS];
  if (t[3] && (read_at(t[3], *t, at) < 1 || read_at(t[3], *t, at) > (double)depth))
    standin_abort("cuDNN's attention has a count of keys that is out of range");
  bool is_greatest =
      op->type == REDUCTION && get(follow(op, REDUCTION_OF), REDUCTION_OPERATOR)->number;
  double result = is_greatest ? -INFINITY : 0;
  for (int64_t i = 0; i < depth; i++) {
    double x = read_at(t[1], *t, (int64_t[]){at[0], at[1], at[ROWS], i});
    x *= t[2] ? read_at(t[2], *t, (int64_t[]){at[0], at[1], i, at[COLUMNS]}) : 1;
    result = is_greatest ? fmax(result, x) : result + x;
  }
  return result;
}

static void attend(const void *arguments) {
  attention a = *(const attention *)arguments;
  const attribute *ops = get(a.graph, GRAPH_OPS);
  for (int i = 0; i < ops->count; i++) {
    const descriptor *op = ops->pointers[i];
    tensor *t[4];
    for (int j = 0; j < 4; j++)
      t[j] = find_tensor(&a, follow_if_set(op, tensor_names(op)[j]));
    tensor *result = t[0];
    if (!result)
      standin_abort("an operation of cuDNN has no result");
    result->elements = standin_allocate(result->size * sizeof *result->elements);
    for (int64_t element = 0, index[RANK]; element < result->size; element++) {
      int64_t place = unravel(result, element, index);
      result->elements[element] = compute(op, t, index);
      if (result->origin)
        write_number(result->origin, float_type(result), place, result->elements[element]);
    }
  }
  for (int i = 0; i < a.count; i++)
    free(a.tensors[i].elements);
}

bool is_attention(const descriptor *graph) {
  return follow(graph, GRAPH_OPS)->type == MATMUL &&
         !standin_setting("STANDIN_REFUSES_ATTENTION", 0);
}

int queue_attention(CUstream stream, const descriptor *graph, const descriptor *pack) {
  attention a = {.graph = graph};
  const attribute *ops = get(graph, GRAPH_OPS);
  for (int i = 0; i < ops->count; i++)
    for (int j = 0; j < 4; j++)
      add_tensor(&a, follow_if_set(ops->pointers[i], tensor_names(ops->pointers[i])[j]), pack);
  int error = standin_planned_error("cudnnBackendExecute");
  return error ? error : (int)standin_queue(stream, attend, &a, sizeof a);
}
