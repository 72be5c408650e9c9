#include "graph/walk.h"

#include "core/error.h"

void walk_begin(walk *w, graph *g) {
  w->order.count = 0;
  w->is_whole = w->has_outputs = false;
  g->visit++;
}

void walk_begin_whole(walk *w, graph *g) {
  walk_begin(w, g);
  w->is_whole = true;
}

static inline afc_status list(walk *w, graph *g, node *n) {
  if (w->order.count == INT32_MAX)
    return fail(AFC_ERROR_LIMIT, "an expression has at most 2^31 pending operations");
  w->has_outputs |= n->kind == NODE_OUTPUT;
  n->visit = g->visit;
  n->slot = (int32_t)w->order.count;
  return vector_push(&w->order, n);
}

afc_status walk_add_as_leaf(walk *w, graph *g, node *n) { return list(w, g, n); }

static bool is_entered(const walk *w, const node *n) {
  return needs_computing(n) &&
         (n->kind < NODE_FUNCTION || (w->is_whole && n->kind != NODE_FUNCTION));
}

/* Takes the deepest input first, so that the results of the others stay alive for the shortest
 * time. That matters where a long graph is cut. */
static node *unvisited_input(const node *n, uint64_t visit) {
  node *deepest = NULL, *input;
  for (int i = 0; (input = node_input(n, i)); i++)
    if (input->visit != visit && (!deepest || input->depth > deepest->depth))
      deepest = input;
  return deepest;
}

static afc_status check_fresh(const node *n) {
  const node *input;
  for (int i = 0; (input = node_input(n, i)); i++)
    if (input->kind == NODE_WINDOW && input->clock > n->clock)
      return fail(AFC_ERROR_STALE,
                  "the expression is stale: afc_eval_into overwrote its input of shape %s after it "
                  "was recorded; evaluate it before the write, or record it again",
                  SHAPE_TEXT(input));
  return AFC_OK;
}

afc_status walk_add(walk *w, graph *g, node *root, bool refuse_stale) {
  w->stack.count = 0;
  for (node *n = root; root->visit != g->visit;) {
    node *input = is_entered(w, n) ? unvisited_input(n, g->visit) : NULL;
    if (input) {
      TRY(vector_push(&w->stack, n));
      n = input;
      continue;
    }
    if (refuse_stale && n->reads_window)
      TRY(check_fresh(n));
    TRY(list(w, g, n));
    n = w->stack.count ? w->stack.at[--w->stack.count] : root;
  }
  return AFC_OK;
}
