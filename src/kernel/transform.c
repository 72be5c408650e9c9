#include "kernel/transform.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/vector.h"

typedef struct state {
  library_state base;
  const transform_planner *planner;
  VECTOR(transform_plan) plans; /* the one used last comes first */
} state;

static void close_state(device *d, library_state *closed) {
  state *s = (state *)closed;
  FOR_ITEMS (plan, s->plans)
    s->planner->destroy(d, plan);
  free(s->plans.at);
  free(s);
}

static void drop_surplus(device *d, state *s) {
  size_t kept = 0, unpinned = 0;
  FOR_ITEMS (plan, s->plans)
    if (plan->is_pinned || ++unpinned <= MAX_TRANSFORM_PLANS)
      s->plans.at[kept++] = *plan;
    else
      s->planner->destroy(d, plan);
  s->plans.count = kept;
}

afc_status transform_plan_find(device *d, const transform_planner *planner, const transform *t,
                               bool is_captured, transform_plan *found) {
  state *s = library_state_of(d, STATE_OF_TRANSFORMS, sizeof *s, close_state);
  if (!s)
    return AFC_ERROR_MEMORY;
  s->planner = planner;
  TRY(vector_reserve(&s->plans, 1));
  size_t place = 0;
  while (place < s->plans.count && memcmp(&s->plans.at[place].transform, t, sizeof *t) != 0)
    place++;
  bool is_new = place == s->plans.count;
  *found = is_new ? (transform_plan){.transform = *t} : s->plans.at[place];
  if (is_new)
    TRY(planner->make(d, found));
  found->is_pinned |= is_captured;
  memmove(s->plans.at + 1, s->plans.at, place * sizeof *found);
  s->plans.at[0] = *found;
  s->plans.count += is_new;
  if (is_new && !is_captured)
    drop_surplus(d, s);
  return AFC_OK;
}
