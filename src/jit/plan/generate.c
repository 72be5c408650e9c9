/* The sixth pass: has the target write each kernel's source. */
#include "core/error.h"
#include "jit/plan/cuts.h"

afc_status generate_kernels(planner *p) {
  FOR_KERNEL_STEPS (s, p->plan) {
    kernel_step *k = s->kernel;
    if (k->schedule.in_place) /* which was not known when the tiling was chosen */
      p->target->fit(p->target, &k->scheduled, &k->schedule);
    uint64_t words[MAX_ARGUMENTS];
    sizes largest = {&k->schedule, k->scheduled.extents, .words = words};
    p->target->size(p->target, &largest);
    k->blocks = largest.blocks;
    k->merge_blocks = largest.merge_blocks;
    s->workspace_bytes = largest.workspace_bytes;
    TRY(p->target->generate(p->target, &k->scheduled, &k->schedule, &k->program));
    if (k->program.arguments.count > MAX_ARGUMENTS)
      TRY(divide_step(p, s));
  }
  return AFC_OK;
}
