/* Decides which terms of a formula get a buffer on the way to its roots. */
#ifndef AFC_JIT_PLAN_CUTS_H
#define AFC_JIT_PLAN_CUTS_H

#include "jit/formula/formula.h"

enum { SEVERAL_TERMS = -2 };

typedef struct term_state {
  const char *cut; /* why it is stored although it is no root, or NULL */
  bool is_stored;  /* a root or a cut */
  bool is_planned; /* an earlier step of the plan computes it */
  bool is_member;  /* the kernel being lowered stores it */
  bool is_wanted;  /* that kernel needs it from an earlier step */
  int consumer;    /* the one term that reads it, NO_TERM or SEVERAL_TERMS */
  int last_step;   /* that loads it */
} term_state;

/* Fills in the states, and cuts where recomputing under views would cost more than a buffer. */
afc_status cuts_begin(const formula *f, term_state *states);

/* Asks for a reduction from an earlier step, along with the work on its result that is no larger.
 */
void cut_reduction(const formula *f, term_state *states, int reduction);

/* Asks for about half of what one stored term needs from an earlier step. */
afc_status cut_in_half(const formula *f, term_state *states, int stored);

#endif
