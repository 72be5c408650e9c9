/* NumPy 2's type promotion. */
#ifndef AFC_GRAPH_PROMOTE_H
#define AFC_GRAPH_PROMOTE_H

#include "graph/node.h"

/* An array, or a literal that takes its type from the arrays beside it. */
typedef struct operand {
  enum { OPERAND_ARRAY, OPERAND_INTEGER, OPERAND_REAL } kind;
  union {
    node *array; /* borrowed */
    int64_t integer;
    double real;
  };
} operand;

static inline operand array_operand(node *n) { return (operand){OPERAND_ARRAY, {.array = n}}; }
static inline operand integer_operand(int64_t x) {
  return (operand){OPERAND_INTEGER, {.integer = x}};
}

afc_dtype promote_pair(afc_dtype a, afc_dtype b);
afc_dtype promote_operands(int count, const operand *operands);

/* The dtype that the op computes in. */
afc_status promote_for_op(op op, int count, const operand *operands, afc_dtype *dtype);

/* NumPy's same_kind rule, for assigning `value` to an array of this dtype. */
afc_status check_assignable(operand value, afc_dtype dtype);

#endif
