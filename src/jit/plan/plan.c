#include "jit/plan/plan.h"

#include <stdlib.h>

#include "jit/run/kernel_cache.h"

static void free_kernel_step(kernel_step *k) {
  if (k->loaded)
    kernel_cache_release(k->loaded);
  free(k->arrays.at);
  kernel_free(&k->lowered);
  kernel_free(&k->scheduled);
  text_free(&k->program.source);
  free(k->program.arguments.at);
  free(k->program.bindings.at);
  free(k);
}

void plan_clear_steps(plan *p) {
  FOR_ITEMS (s, p->steps) {
    if (s->kind == STEP_KERNEL && s->kernel)
      free_kernel_step(s->kernel);
    free(s->reads.at);
    free(s->writes.at);
    free(s->releases.at);
  }
  p->steps.count = 0;
}

void plan_free(plan *p) {
  if (!p)
    return;
  plan_clear_steps(p);
  free(p->steps.at);
  formula_free(&p->formula);
  free(p);
}

void kernel_step_extents(const kernel_step *step, const int64_t *values, int64_t *extents) {
  const kernel *k = &step->scheduled;
  for (int axis = 0; axis < k->axis_count; axis++)
    extents[axis] = extent_factor(k, axis_extent(k, axis)) *
                    (is_fixed_axis(k, axis) ? 1 : values[k->extent_parameters[axis]]);
}
