#include "jit/formula/walk.h"

#include <stdlib.h>

#include "core/error.h"

void walk_begin(walk *w, graph *g) {
  w->order.count = 0;
  g->visit++;
}

/* The deepest first: the others' results then wait for the shortest time, which matters where a
 * long graph is cut. */
static node *unvisited_input(const node *n, uint64_t visit) {
  node *deepest = NULL;
  for (int i = 0; i < MAX_INPUTS && n->inputs[i]; i++)
    if (n->inputs[i]->visit != visit && (!deepest || n->inputs[i]->depth > deepest->depth))
      deepest = n->inputs[i];
  return deepest;
}

static afc_status check_fresh(const node *n) {
  for (int i = 0; i < MAX_INPUTS && n->inputs[i]; i++)
    if (n->inputs[i]->kind == NODE_WINDOW && n->inputs[i]->clock > n->clock)
      return fail(AFC_ERROR_STALE,
                  "the expression is stale: afc_eval_into overwrote its input of shape %s after it "
                  "was recorded; evaluate it before the write, or record it again",
                  SHAPE_TEXT(n->inputs[i]));
  return AFC_OK;
}

afc_status walk_add(walk *w, graph *g, node *root, bool refuse_stale) {
  w->stack.count = 0;
  for (node *n = root; root->visit != g->visit;) {
    node *input = needs_computing(n) ? unvisited_input(n, g->visit) : NULL;
    if (input) {
      TRY(vector_push(&w->stack, n));
      n = input;
      continue;
    }
    if (refuse_stale && n->reads_window)
      TRY(check_fresh(n));
    if (w->order.count == INT32_MAX)
      return fail(AFC_ERROR_LIMIT, "an expression has at most 2^31 pending operations");
    n->visit = g->visit;
    n->slot = (int32_t)w->order.count;
    TRY(vector_push(&w->order, n));
    n = w->stack.count ? w->stack.at[--w->stack.count] : root;
  }
  return AFC_OK;
}

void walk_free(walk *w) {
  free(w->order.at);
  free(w->stack.at);
}
