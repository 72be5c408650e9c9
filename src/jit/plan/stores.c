/* The first pass: decides which terms get a buffer. All others are computed where they are read. */
#include "core/error.h"
#include "jit/plan/cuts.h"
#include "jit/plan/footprints.h"
#include "jit/plan/recomputing.h"
#include "jit/plan/unrolling.h"
#include "jit/plan/updates.h"

static void store_what_is_asked(planner *p) {
  FOR_TERMS (id, p->formula) {
    const term *t = term_at(p->formula, id);
    p->states[id] = (term_state){NO_TERM, t->role != ROLE_NONE, .is_kept = t->role == ROLE_RESULT};
    if (t->hold == HOLD_ALWAYS)
      keep_held(p, id);
    if (t->kind == NODE_CALL && !t->role)
      cut_at(p, id, "a library computes it");
    if ((t->kind == NODE_SORT || t->kind == NODE_SCATTER) && !t->role)
      cut_at(p, id, "sorts and scatters write their own results");
    p->states[id].is_update = t->kind == NODE_SCATTER;
    FOR_TERM_INPUTS (input, t) {
      int *consumer = &p->states[input].consumer;
      *consumer = *consumer == NO_TERM || *consumer == id ? id : SEVERAL_TERMS;
      if (t->kind == NODE_CALL)
        cut_at(p, input, "a library reads it");
    }
  }
}

afc_status choose_stored_terms(planner *p) {
  if (!p->has_begun) {
    p->has_begun = true;
    store_what_is_asked(p);
    TRY(choose_unrolled_reductions(p));
    TRY(choose_updates(p));
    TRY(cut_what_is_recomputed(p));
  }
  TRY(find_footprints(p));
  FOR_TERMS (id, p->formula)
    p->states[id].is_kept |= p->states[id].is_stored && would_keep(p, id);
  return AFC_OK;
}
