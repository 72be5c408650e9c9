/* The elementwise operations on single numbers, on the host. */
#ifndef AFC_API_ARITHMETIC_H
#define AFC_API_ARITHMETIC_H

#include "api/literals.h"

/* The operands have the dtype that the op computes in, and so has the result unless it is bool. It
 * is not yet rounded or wrapped; an integer that is too large for any dtype stays so. */
number number_apply(op op, const number operands[3]);

#endif
