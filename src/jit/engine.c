#include "jit/engine.h"

#include <stdlib.h>

#include "jit/compile/compile.h"
#include "jit/run/profile.h"

void engine_init(engine *e, device *d) {
  e->device = d;
  e->pool.source = d->memory;
  e->graph.pool = &e->pool;
  e->checks.device = d;
}

void engine_close(engine *e) {
  for (int which = 0; which < PROFILES; which++)
    profile_end(e, which);
  plan_cache_clear(&e->plans);
  FOR_ITEMS (p, e->captured_plans)
    plan_release(*p);
  free(e->captured_plans.at);
  description_free(&e->description);
  free(e->bindings.terms.at);
  free(e->bindings.blocks.at);
  command_list_free(&e->commands);
  for (mover *m = e->movers; m < e->movers + MOVER_KINDS; m++) {
    if (m->loaded)
      kernel_cache_release(m->loaded);
    text_free(&m->program.source);
  }
  free(e->policy.replaced.at);
  checks_close(&e->checks);
  graph_close(&e->graph);
  for (int i = 0; i < LIBRARY_STATES; i++)
    if (e->device->library_states[i])
      e->device->library_states[i]->close(e->device, e->device->library_states[i]);
  pool_close(&e->pool);
  e->device->methods->close(e->device);
}

afc_status plan_list_add(plan_list *plans, plan *p) {
  FOR_ITEMS (known, *plans)
    if (*known == p)
      return AFC_OK;
  TRY(vector_push(plans, p));
  plan_retain(p);
  return AFC_OK;
}
