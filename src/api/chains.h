/* Keeps pending work from piling up: evaluates, unasked, the chains whose cost is growing.
 *
 * A failure here is none of the caller's: the array stays pending, and the last error stays. */
#ifndef AFC_API_CHAINS_H
#define AFC_API_CHAINS_H

#include "core/vector.h"
#include "graph/node.h"

struct context;

typedef struct chains {
  VECTOR(uint64_t) extended; /* handles from afc_keep and afc_replace, that may be pending */
  size_t earlier;       /* so many of those came before the last check, and so before this pass */
  int64_t seen_orphans; /* the graph's orphaned bytes at the last check */
  int64_t tolerated_orphans; /* bytes that evaluating all pending work did not free */
  int64_t skipped, patience; /* checks to let pass after a failure, which double with each */
} chains;

/* For afc_replace in a loop, before the variable lets go of `old`. */
void chains_end_pass(struct context *c, node *old, const node *value);

void chains_note_held(struct context *c, uint64_t handle);

/* Looks at the arrays that were noted. It is cheap, and best called when temporaries have gone. */
void chains_check_held(struct context *c);

/* Looks at every array, if memory is short or work keeps being repeated. True if it stored any. */
bool chains_check_all(struct context *c, bool is_out_of_memory);

#endif
