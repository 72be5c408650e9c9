/* How much code NVRTC makes of a value. The figures follow its times for chains of each op. */
#include "cuda/generate/lanes.h"

enum {
  ACCESS_SIZE = 3,
  BRANCHING_SIZE = 20, /* of a quotient or a root, with its slow path */
  REDUCING_SIZE = 130, /* of an op that divides a float of any size exactly */
};

static int op_size(const kernel *k, const value *v) {
  afc_dtype dtype = k->values[v->operands[0]].dtype;
  int cost = op_table[v->op].cost, words = dtype_bytes(dtype) == 8 ? 2 : 1;
  switch (v->op) {
  case OP_sin:
  case OP_cos: return words == 1 ? cost + BRANCHING_SIZE : 2 * cost;
  case OP_tan: return words == 1 ? REDUCING_SIZE : 2 * cost;
  case OP_fmod:
  case OP_remainder:
  case OP_floor_divide: return words * (is_float(dtype) ? REDUCING_SIZE : cost);
  case OP_divide:
  case OP_reciprocal:
  case OP_sqrt: return BRANCHING_SIZE;
  default: return is_float(dtype) ? words * cost : cost;
  }
}

static bool is_division(const value *v) {
  return v->kind == VALUE_QUOTIENT || v->kind == VALUE_REMAINDER;
}

/* The compiler's analyses of an index go back through all the divisions that led to it. */
static int division_size(const kernel *k, const value *v) {
  int depth = 0;
  while (is_index(v) && input_count(v)) {
    depth += is_division(v);
    int latest = 0;
    FOR_INPUTS (input, k, v)
      latest = input > latest ? input : latest;
    v = &k->values[latest];
  }
  return 2 + depth * depth / 8;
}

int gpu_value_size(const kernel *k, const value *v) {
  return v->kind == VALUE_OP       ? op_size(k, v)
         : v->kind == VALUE_MAP    ? v->code->size
         : is_division(v)          ? division_size(k, v)
         : is_access(v)            ? ACCESS_SIZE
         : v->kind == VALUE_REDUCE ? reduction_size(v)
                                   : v->kind != VALUE_AXIS;
}
