/* Prints and verifies a formula. */
#ifndef AFC_JIT_FORMULA_INSPECT_H
#define AFC_JIT_FORMULA_INSPECT_H

#include "core/text.h"
#include "jit/formula/formula.h"

const char *term_name(const formula *f, const term *t);
void formula_print(const formula *f, text *out);
afc_status formula_verify(const formula *f);

#endif
