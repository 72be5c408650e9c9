/* What the lower pass shares with the lowering of a loop. */
#ifndef AFC_JIT_LOWER_LOWER_H
#define AFC_JIT_LOWER_LOWER_H

#include "jit/lower/traversal.h"

typedef struct lowering {
  traversal traversal;
  step *step;
  int output_at[AFC_MAX_DIMS];
  int reduction_count;
  afc_status status;
} lowering;

/* The traversal's `stop` and `finish`. */
int lower_leaf(traversal *walk, const place *p);
int lower_term(traversal *walk, const frame *f);

/* Gives the kernel's array for a place, and its index there. */
int array_at(lowering *l, const place *p, int *index);

/* Gives the step its finished kernel, and notes what that reads. */
afc_status keep_lowered(step *s, kernel *k);

#endif
