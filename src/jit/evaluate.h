/* From graph to launches. */
#ifndef AFC_JIT_EVALUATE_H
#define AFC_JIT_EVALUATE_H

#include "jit/engine.h"
#include "jit/explain.h"

/* Stores the pending roots and performs the writes among them. Nothing else in the graph is stored,
 * and after a failure neither are they. With an explanation, it only describes the kernels. */
afc_status evaluate(engine *e, size_t count, node *const *roots, explanation *x);

#endif
