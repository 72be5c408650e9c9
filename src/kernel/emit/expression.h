/* Writes one value of the IR as C, which CUDA compiles too. */
#ifndef AFC_KERNEL_EMIT_EXPRESSION_H
#define AFC_KERNEL_EMIT_EXPRESSION_H

#include "kernel/emit/source.h"

const char *value_type(const value *v);

/* The right-hand side that defines a value. Addends are named v<id>, and operands as given.
 * A load with no name for its second operand is made unconditionally. */
void write_expression(source *s, const value *v, const snippet operands[3], text *out);

/* The prelude's function for an op that has one, which this also defines. */
snippet op_function(source *s, const value *op);

/* The function that takes a running maximum or minimum one element further. */
snippet extreme_function(afc_dtype dtype, bool larger);

/* The function, if one is needed, that gives an element's bits as an integer. */
const char *bits_function(afc_dtype dtype);

/* The highest or the lowest value of the dtype. */
snippet limit_of(afc_dtype dtype, bool highest);

/* Adds `code`, with $0, $1 and $2 replaced, and with what ops.h says of the dtype. */
void write_template(text *out, const char *code, const snippet operands[3], afc_dtype dtype);

#endif
