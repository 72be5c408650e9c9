#include "jit/formula/holds.h"

/* So many evaluations in a row that add to a pending chain make it a loop. */
enum { LOOP_RERUNS = 2 };

static uint32_t place_of(uint64_t hash, int id) { return ((uint32_t)hash + (uint32_t)id) * 2 + 1; }

static void add_hint(hints *h, const node *n, term_hold hold) {
  size_t slot = n->first_passed / 2 % HINT_SLOTS;
  if (h->at[slot].place != n->first_passed || h->at[slot].hold < hold) {
    h->at[slot].place = n->first_passed;
    h->at[slot].hold = hold;
  }
}

static bool can_hold(const term *t) { return !term_is_leaf(t) && !t->reads_window && !t->role; }

/* New work reads a value that an earlier evaluation computed and dropped. */
static bool note_reread(hints *h, node *n, term *t) {
  n->was_reread = true;
  add_hint(h, n, n->holders ? HOLD_IF_COMPUTED : HOLD_IF_COSTLY);
  if (n->reruns < LOOP_RERUNS || !can_hold(t))
    return false;
  t->hold = HOLD_ALWAYS;
  return true;
}

static term_hold hold_of(const hints *h, const node *n, uint32_t place, bool only_chains) {
  if (n->holders && n->reruns >= LOOP_RERUNS)
    return HOLD_ALWAYS;
  if (n->holders && (n->reruns || !only_chains))
    return HOLD_IF_COMPUTED;
  size_t slot = place / 2 % HINT_SLOTS;
  return n->handles && !n->first_passed && h->at[slot].place == place ? h->at[slot].hold
                                                                      : HOLD_NEVER;
}

void mark_holds(capture *c, hints *h, uint64_t hash, bool only_chains) {
  term *terms = c->formula.terms.at;
  bool is_loop = false;
  FOR_TERMS (id, &c->formula) {
    const node *n = captured(c, id);
    if (term_is_leaf(&terms[id]))
      continue;
    if (can_hold(&terms[id]))
      terms[id].hold = hold_of(h, n, place_of(hash, id), only_chains);
    /* A write brings new nodes of its own, though the value may be one that was written before. */
    if (n->first_passed || (only_chains && !n->handles && n->op == OP_cast))
      continue;
    FOR_TERM_INPUTS (input, &c->formula, &terms[id])
      if (captured(c, input)->first_passed && !term_is_leaf(&terms[input]))
        is_loop |= note_reread(h, captured(c, input), &terms[input]);
  }
  for (int id = 0; is_loop && id < term_count(&c->formula); id++)
    if (captured(c, id)->was_reread && can_hold(&terms[id]))
      add_hint(h, captured(c, id), HOLD_IF_COMPUTED);
}

void mark_passed(const capture *c, uint64_t hash) {
  FOR_TERMS (id, &c->formula) {
    node *n = captured(c, id);
    if (!n->first_passed)
      n->first_passed = place_of(hash, id);
  }
}
