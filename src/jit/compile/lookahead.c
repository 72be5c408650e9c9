#include "jit/compile/lookahead.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/process.h"
#include "jit/compile/compile.h"
#include "jit/run/profile.h"

static buffer for_good, for_now; /* stand for the value of a stored node, and of a temporary */

static afc_status save(lookahead *a, node *n) {
  return vector_push(&a->saved, (saved_node){n, n->references, n->temporary, n->depth,
                                             n->reads_window, n->is_slice, n->was_computed});
}

/* As node_release, but nothing is freed. */
static afc_status release(lookahead *a, node *n) {
  TRY(save(a, n));
  return --n->references || n->temporary == &for_good ? AFC_OK : vector_push(&a->letting_go, n);
}

static afc_status let_go(lookahead *a) {
  while (a->letting_go.count) {
    const node *n = a->letting_go.at[--a->letting_go.count];
    for (int i = 0; node_input(n, i); i++)
      TRY(release(a, node_input(n, i)));
  }
  return AFC_OK;
}

afc_status lookahead_retain(lookahead *a, node *n) {
  TRY(save(a, n));
  n->references++;
  return AFC_OK;
}

afc_status lookahead_drop(lookahead *a, node *n) {
  TRY(release(a, n));
  n->temporary = n->temporary == &for_good ? &for_good : NULL;
  return let_go(a);
}

void lookahead_mark_terms(description *c) {
  FOR_TERMS (id, &c->formula)
    if (described_node(c, id)->temporary == &for_good)
      c->formula.terms.at[id].is_temporary = false;
}

afc_status lookahead_run(lookahead *a, const description *c, plan *p) {
  if (!p->is_compiled)
    TRY(plan_list_add(&a->plans, p));
  FOR_ITEMS (n, c->walk.order)
    TRY(save(a, *n));
  policy_note_computed(c);
  FOR_ITEMS (h, p->homes) {
    if (h->term == NO_TERM || h->last_step < (int)p->steps.count)
      continue;
    node *n = described_node(c, h->term);
    n->temporary = h->is_kept ? &for_good : &for_now;
    if (h->is_kept) {
      n->depth = 0;
      n->reads_window = n->is_slice = false;
      TRY(vector_push(&a->letting_go, n));
    }
  }
  return let_go(a);
}

afc_status lookahead_finish(lookahead *a, engine *e) {
  while (a->saved.count) {
    const saved_node *old = &a->saved.at[--a->saved.count];
    node *n = old->node;
    n->references = old->references;
    n->temporary = old->temporary;
    n->depth = old->depth;
    n->reads_window = old->reads_window;
    n->is_slice = old->is_slice;
    n->was_computed = old->was_computed;
  }
  double start = process_seconds();
  afc_status status = load_plans(e, a->plans.count, a->plans.at);
  profile_add_time_since(e, COMPILING, start);
  FOR_ITEMS (p, a->plans)
    plan_release(*p);
  free(a->saved.at);
  free(a->letting_go.at);
  free(a->plans.at);
  return status;
}
