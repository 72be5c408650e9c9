/* Decides when a kernel may write over memory that it reads: whenever each element reads only
 * itself. */
#ifndef AFC_JIT_PLAN_REUSE_H
#define AFC_JIT_PLAN_REUSE_H

#include "jit/plan/cuts.h"
#include "jit/plan/plan.h"

/* Cuts the value of every write that would change what this kernel has yet to read, and says
 * whether there was one. The plan must then start again. */
bool stage_hazards(const kernel *k, const formula *f, term_state *states, const int *members,
                   int count, bool *in_place);

/* Lists the step's outputs, each with an input whose buffer it could take over. */
afc_status choose_buffers(const kernel *k, const formula *f, const term_state *states,
                          const int *members, int count, step *s, bool *in_place);

/* Once all steps are known: keeps the donors that are dead by then, and releases the other cuts
 * after their last use. */
afc_status settle_buffers(const formula *f, const term_state *states, plan *p);

#endif
