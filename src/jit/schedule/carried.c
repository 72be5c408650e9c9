/* Schedules a kernel whose lanes carry their state through all the steps of a loop. */
#include "jit/schedule/schedule.h"

/* These depend on no state, so a target may load them several steps ahead. */
static void stage_rows(const kernel *k, schedule *s) {
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD)
    if (v->axes & k->reduced && v->operands[1] == NO_VALUE && !index_is_gathered(k, v->operands[0]))
      add_staged(v, id_of(k, v), s);
}

bool schedule_loop(rewriter *w, const target *t, schedule *s) {
  s->kind = SCHEDULE_LOOP;
  arrange(w, largest_store(w->kernel), NULL, s);
  const kernel *k = w->kernel;
  stage_rows(k, s);
  s->inner_axis = lane_axis_of(&t->costs, k, s);
  /* Where the steps move no rows, the order of memory matters less than having many lanes. */
  value_set stacks = stores_along_reduced(k, true);
  for (int i = 0; i < s->outputs.rank && set_is_empty(&s->staged) && set_is_empty(&stacks); i++)
    if (k->extents[s->outputs.axes[i]] > k->extents[s->inner_axis])
      s->inner_axis = s->outputs.axes[i];
  return true;
}
