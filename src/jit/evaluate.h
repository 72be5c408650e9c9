/* From the graph to formulas, each of which then goes through the pipeline. */
#ifndef AFC_JIT_EVALUATE_H
#define AFC_JIT_EVALUATE_H

#include "jit/engine.h"
#include "jit/explain.h"

/* Stores the pending roots, or performs them if they are writes. A failure loses no value. With an
 * explanation, it only describes the steps. */
afc_status evaluate(engine *e, size_t count, node *const *roots, explanation *x);

#endif
