/* NumPy 2's type promotion. */
#ifndef AFC_GRAPH_PROMOTE_H
#define AFC_GRAPH_PROMOTE_H

#include "graph/node.h"

/* An array, or a literal that takes its type from the arrays beside it. */
typedef struct operand {
  enum { OPERAND_ARRAY, OPERAND_INTEGER, OPERAND_REAL, OPERAND_IMAGINARY } kind;
  union {
    node *array; /* borrowed */
    int64_t integer;
    double real; /* or what multiplies the imaginary unit */
  };
} operand;

static inline operand array_operand(node *n) { return (operand){OPERAND_ARRAY, {.array = n}}; }
static inline operand integer_operand(int64_t x) {
  return (operand){OPERAND_INTEGER, {.integer = x}};
}

afc_dtype promote_pair(afc_dtype a, afc_dtype b);
afc_dtype promote_operands(int count, const operand *operands);

/* The narrowest complex dtype that holds it. */
static inline afc_dtype complex_holding(afc_dtype dtype) { return promote_pair(dtype, AFC_C64); }

/* The dtype that the op computes in. */
afc_status promote_for_op(op op, int count, const operand *operands, afc_dtype *dtype);

/* Refuses a cast of complex numbers to real ones. A cast to bool asks whether they are 0. */
afc_status check_keeps_parts(afc_dtype from, afc_dtype to);

/* NumPy's same_kind rule, for assigning `value` to an array of this dtype. */
afc_status check_assignable(operand value, afc_dtype dtype);

#endif
