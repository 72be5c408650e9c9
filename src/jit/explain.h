/* Describes kernels for afc_explain, in place of running them. */
#ifndef AFC_JIT_EXPLAIN_H
#define AFC_JIT_EXPLAIN_H

#include "jit/formula/formula.h"
#include "kernel/device.h"

typedef struct explanation {
  target *target;
  VECTOR(text) kernels;
} explanation;

afc_status explain_kernel(explanation *x, const formula *f, const kernel *k, const program *p);
afc_status explanation_write(const explanation *x, FILE *out);
void explanation_free(explanation *x);

#endif
