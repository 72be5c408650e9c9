/* NumPy 2's type promotion. */
#ifndef AFC_GRAPH_PROMOTE_H
#define AFC_GRAPH_PROMOTE_H

#include "graph/node.h"

/* An array, or a literal that takes its type from the arrays beside it. A weak operand is such a
 * literal whose value is in a node: a complex one, or one that a function gets at each call. */
typedef struct operand {
  enum { OPERAND_ARRAY, OPERAND_INTEGER, OPERAND_REAL, OPERAND_WEAK } kind;
  union {
    node *array; /* borrowed; if it is weak, an i64, f64 or c128 with no axes */
    int64_t integer;
    double real;
  };
} operand;

static inline operand array_operand(node *n) { return (operand){OPERAND_ARRAY, {.array = n}}; }
static inline operand integer_operand(int64_t x) {
  return (operand){OPERAND_INTEGER, {.integer = x}};
}

static inline bool has_node(operand x) { return x.kind == OPERAND_ARRAY || x.kind == OPERAND_WEAK; }

static inline bool is_weak_integer(operand x) {
  return x.kind == OPERAND_WEAK && x.array->dtype == AFC_I64;
}

/* The value of a real or integer literal, and 0 for any other operand. */
static inline double literal_value(operand x) {
  return x.kind == OPERAND_REAL ? x.real : x.kind == OPERAND_INTEGER ? (double)x.integer : 0;
}

afc_dtype promote_pair(afc_dtype a, afc_dtype b);
afc_dtype promote_operands(int count, const operand *operands);

/* The narrowest complex dtype that holds it. */
static inline afc_dtype complex_holding(afc_dtype dtype) { return promote_pair(dtype, AFC_C64); }

/* The dtype that the op computes in. */
afc_status promote_for_op(op op, int count, const operand *operands, afc_dtype *dtype);

/* Refuses a cast of complex numbers to real ones. A cast to bool asks whether they are 0. */
afc_status check_keeps_parts(afc_dtype from, afc_dtype to);

/* Refuses an integer literal that the dtype cannot hold. */
afc_status check_literal_fits(operand x, afc_dtype dtype);

static inline bool is_out_of_range(operand x, afc_dtype dtype) {
  return x.kind == OPERAND_INTEGER && is_integer(dtype) && !dtype_holds(dtype, x.integer);
}

/* Moves a literal bound of afc_clip that is outside the dtype's range to the end of that range. */
void widen_bounds(operand *low, operand *high, afc_dtype dtype);

/* The complex dtype that is made of two parts. */
afc_status promote_parts(const operand parts[2], afc_dtype *dtype);

/* NumPy's same_kind rule, for assigning `value` to an array of this dtype. */
afc_status check_assignable(operand value, afc_dtype dtype);

#endif
