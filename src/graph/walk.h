/* Lists the nodes under some roots, each after its inputs, without recursion. */
#ifndef AFC_GRAPH_WALK_H
#define AFC_GRAPH_WALK_H

#include "core/vector.h"
#include "graph/node.h"

typedef struct walk {
  node_list order; /* a listed node's slot is its place here */
  node_list stack;
  bool is_whole;
  bool has_outputs; /* of invocations that have not run */
} walk;

static inline bool needs_computing(const node *n) { return node_is_pending(n) && !n->temporary; }

/* The first stops at the outputs of invocations, and the second goes on to their arguments. Neither
 * enters a function. */
void walk_begin(walk *w, graph *g);
void walk_begin_whole(walk *w, graph *g);

/* Lists a node without what lies under it. */
afc_status walk_add_as_leaf(walk *w, graph *g, node *n);

/* Adds what the walk has not yet seen. With `refuse_stale`, an input that was overwritten after its
 * reader was recorded is an error. */
afc_status walk_add(walk *w, graph *g, node *root, bool refuse_stale);

#endif
