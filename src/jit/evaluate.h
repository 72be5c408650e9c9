/* From the graph to formulas, and from each formula through the pipeline to its launches. */
#ifndef AFC_JIT_EVALUATE_H
#define AFC_JIT_EVALUATE_H

#include "jit/engine.h"

/* What afc_explain has gathered so far. */
typedef struct explanation {
  target *target;
  VECTOR(text) kernels;
  text steps;
} explanation;

afc_status explain_plan(explanation *x, const plan *p, const int64_t *parameters);
afc_status explain_formula(explanation *x, const description *c);
afc_status explanation_write(const explanation *x, FILE *out);
void explanation_clear(explanation *x);

/* Stores the pending roots, or performs them if they are writes. A failure loses no value. With an
 * explanation, it only describes the steps. */
afc_status evaluate(engine *e, size_t count, node *const *roots, explanation *x);

/* Plans a formula, which needs no compiler and no device. */
afc_status pipeline_plan(const formula *f, const target *t, plan **made);

/* Finds or makes the plan for the engine's formula. The cache has the reference. */
afc_status pipeline_find(engine *e, plan **found);

/* Runs that plan. It finds it first if `p` is NULL. */
afc_status pipeline_run(engine *e, plan *p);

/* The same for a schedule of loops, with passes of its own. They leave the plan with no step if the
 * schedule does not suit, and then nothing runs. Their settings are no part of the formula, so only
 * the linker keeps the plan. */
struct planner;
typedef afc_status planning(struct planner *p, const void *settings);
afc_status pipeline_run_with(engine *e, planning *passes, const void *settings, bool *suits);

#endif
