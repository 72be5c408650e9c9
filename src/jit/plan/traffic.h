/* How much memory a kernel moves, for afc_explain and profiles. */
#ifndef AFC_JIT_PLAN_TRAFFIC_H
#define AFC_JIT_PLAN_TRAFFIC_H

#include "jit/formula/capture.h"
#include "jit/plan/plan.h"

/* Each element that is read counts once, and so does each that is written. It needs the IR. */
int64_t kernel_step_bytes(const capture *c, const kernel_step *code);

/* Of its loops. */
double kernel_step_points(const capture *c, const kernel_step *code);

#endif
