/* Looks ahead through the segments of an evaluation, so that their kernels can compile all at once.
 *
 * A segment's formula depends on what the earlier ones have stored and freed. So this pretends that
 * they have run, by changing the nodes, and undoes those changes at the end. The evaluation then
 * describes each segment again, so nothing here decides which kernel runs. */
#ifndef AFC_JIT_COMPILE_LOOKAHEAD_H
#define AFC_JIT_COMPILE_LOOKAHEAD_H

#include "jit/engine.h"

/* A node as it was before a change. */
typedef struct saved_node {
  node *node;
  int64_t references;
  buffer *temporary;
  uint32_t depth;
  bool reads_window, is_slice, was_computed;
} saved_node;

typedef struct lookahead {
  VECTOR(saved_node) saved;
  VECTOR(node *) letting_go; /* of their inputs */
  plan_list plans;           /* the new ones, each with a reference */
} lookahead;

/* Takes and drops the reference that keeps a temporary until its last use. */
afc_status lookahead_retain(lookahead *a, node *n);
afc_status lookahead_drop(lookahead *a, node *n);

/* Corrects the formula of a segment that reads what was only pretended to be stored. */
void lookahead_mark_terms(description *c);

/* Notes the plan of the described segment, and pretends to run it. */
afc_status lookahead_run(lookahead *a, const description *c, plan *p);

/* Restores the nodes, loads the kernels of the plans, and frees the rest. */
afc_status lookahead_finish(lookahead *a, engine *e);

#endif
