/* Lowers terms of one shape to a kernel. */
#ifndef AFC_JIT_PLAN_LOWER_H
#define AFC_JIT_PLAN_LOWER_H

#include "jit/plan/cuts.h"

/* The kernel is of no use if it overflowed, or if lowering marked some terms as wanted. Arrays and
 * literals in it are numbered as the terms are. */
afc_status lower(kernel *k, const formula *f, term_state *states, const int *members, int count);

#endif
