/* The layout pass: gives each value and each workspace its place in memory.
 *
 * A run takes all its blocks from the pool before its first step. Values that are never alive at
 * once share a block, and a result's block serves temporaries until the result is written. */
#include <limits.h>

#include "core/error.h"
#include "jit/plan/planner.h"

static home *home_of(const plan *p, int id) {
  FOR_ITEMS (h, p->homes)
    if (h->term == id)
      return h;
  return NULL;
}

static bool has_fixed_size(const formula *f, const term *t) {
  for (int axis = 0; axis < t->rank; axis++)
    if (term_extent(f, t, axis).parameter != NO_PARAMETER)
      return false;
  return true;
}

static afc_status add_output(plan *p, const output *o, int at) {
  const term *t = term_at(&p->formula, o->term);
  if (!home_of(p, o->term))
    TRY(vector_push(&p->homes, (home){o->term, .bytes = term_bytes(&p->formula, t),
                                      .varies = !has_fixed_size(&p->formula, t), .first_step = at,
                                      .last_step = INT_MAX}));
  home *own = home_of(p, o->term), *donor = o->donor == NO_TERM ? NULL : home_of(p, o->donor);
  own->written_step = at;
  own->is_kept = o->is_kept;
  own->owner = donor ? donor->owner : (int)(own - p->homes.at);
  own->leaf = donor ? donor->leaf : o->donor;
  if (donor)
    donor->last_step = at;
  return AFC_OK;
}

static afc_status add_scratch(plan *p, int64_t bytes, bool varies, int at) {
  int last = at, own = (int)p->homes.count;
  while (p->steps.at[last].is_continued)
    last++;
  return vector_push(&p->homes, (home){NO_TERM, own, NO_TERM, NO_BLOCK, bytes, varies,
                                       .first_step = at, .written_step = last, .last_step = last});
}

/* A library writes all its results, also those that nothing reads. The first of them may still go
 * over the first input. */
static afc_status add_call_results(plan *p, step *s, int at) {
  const term *t = term_at(&p->formula, s->call);
  const call_header *call = term_call_header(&p->formula, t);
  for (int which = 0; which < call->result_count; which++) {
    bool is_in_place = which == 0 && s->may_overwrite && term_call(&p->formula, t)->works_in_place;
    int found = is_in_place ? (int)(home_of(p, s->reads.at[0]) - p->homes.at) : (int)p->homes.count;
    FOR_ITEMS (o, s->writes)
      if (term_at(&p->formula, o->term)->op == which)
        found = (int)(home_of(p, o->term) - p->homes.at);
    if (found == (int)p->homes.count)
      TRY(add_scratch(p, call->result_bytes[which], false, at));
    TRY(vector_push(&s->results, found));
  }
  return AFC_OK;
}

static afc_status find_homes(plan *p) {
  FOR_ITEMS (s, p->steps) {
    int at = (int)(s - p->steps.at);
    FOR_ITEMS (o, s->writes)
      if (term_at(&p->formula, o->term)->kind != NODE_WRITE)
        TRY(add_output(p, o, at));
    s->workspace = at && s[-1].is_continued ? s[-1].workspace : NO_HOME;
    if (s->workspace_bytes) {
      s->workspace = (int)p->homes.count;
      TRY(add_scratch(p, s->workspace_bytes, !has_fixed_extents(&s->kernel->scheduled), at));
    }
    if (s->kind == STEP_CALL)
      TRY(add_call_results(p, s, at));
    FOR_ITEMS (released, s->releases)
      if (home_of(p, *released)) /* a library may have written it into a window */
        home_of(p, *released)->last_step = at;
  }
  return AFC_OK;
}

/* Whether `guest` is never alive with a value of the block. A result's block outlasts the run, so
 * a guest must not make it larger than the result needs. */
static bool can_share(const planner *planning, const home *guest, int block) {
  const plan *p = planning->plan;
  FOR_ITEMS (h, p->homes) {
    if (h->block != block)
      continue;
    bool is_alike =
        guest->term != NO_TERM && h->term != NO_TERM &&
        loop_shapes_equal(term_loop_shape(&p->formula, term_at(&p->formula, h->term)),
                          term_loop_shape(&p->formula, term_at(&p->formula, guest->term)));
    bool is_bounded = is_alike || !(h->varies || (guest->varies && guest->term == NO_TERM));
    if ((guest->first_step <= h->free_step && h->first_step <= guest->free_step) ||
        (h->free_step == INT_MAX &&
         (guest->bytes > h->bytes || !is_bounded || keeps_apart(planning, h->bytes))))
      return false;
  }
  return true;
}

/* Results come first, and then the largest, so that the small fill the gaps. */
static home *next_to_place(const plan *p) {
  home *best = NULL;
  FOR_ITEMS (h, p->homes) {
    if (h->block != NO_BLOCK || h->leaf != NO_TERM || p->homes.at + h->owner != h)
      continue;
    if (h->free_step == INT_MAX)
      return h;
    best = best && best->bytes >= h->bytes ? best : h;
  }
  return best;
}

afc_status lay_out_memory(planner *planning) {
  plan *p = planning->plan;
  TRY(find_homes(p));
  FOR_ITEMS (h, p->homes) {
    h->block = NO_BLOCK;
    p->homes.at[h->owner].free_step = h->last_step;
  }
  for (home *h; (h = next_to_place(p));) {
    int block = p->block_count - 1;
    while (block >= 0 && !can_share(planning, h, block))
      block--;
    h->block = block >= 0 ? block : p->block_count++;
  }
  FOR_ITEMS (h, p->homes)
    h->block = p->homes.at[h->owner].block;
  return AFC_OK;
}
