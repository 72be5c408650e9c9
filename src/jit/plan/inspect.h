/* Prints and verifies a plan. */
#ifndef AFC_JIT_PLAN_INSPECT_H
#define AFC_JIT_PLAN_INSPECT_H

#include "jit/plan/plan.h"

/* A line for each step. */
void plan_print(const plan *p, text *out);
/* Such as "view x4, add x3, divide". */
void step_print_operations(const formula *f, const step *s, text *out);

void plan_print_kernels(const plan *p, text *out);

/* Checks the IR of its kernels too. */
afc_status plan_verify(const plan *p);

#endif
