/* The generate pass: has the target write each kernel's source. Like regions then share a
 * launch. */
#include <stdlib.h>

#include "core/error.h"
#include "jit/fuse/fuse.h"
#include "kernel/kernel_call.h"

afc_status generate_program(planner *p, step *s) {
  kernel_step *k = s->kernel;
  if (k->schedule.in_place || k->schedule.phase) /* neither was known when the tiling was chosen */
    p->target->fit(p->target, &k->scheduled, &k->schedule);
  sizes largest = {&k->schedule, .extents = k->scheduled.extents};
  p->target->size(p->target, &largest);
  k->blocks = largest.blocks;
  k->merge_blocks = largest.merge_blocks;
  k->cleared_bytes = largest.cleared_bytes;
  s->workspace_bytes = k->schedule.phase ? 0 : largest.workspace_bytes;
  return p->target->generate(p->target, &k->scheduled, &k->schedule, &k->program);
}

static afc_status generate_step(planner *p, step *s) {
  const kernel_step *k = s->kernel;
  TRY(generate_program(p, s));
  if ((k->schedule.is_region || k->schedule.phases > 1) && p->must_go_back)
    return AFC_OK; /* another region or phase may have cut it already */
  if (k->program.arguments.count > MAX_ARGUMENTS)
    return divide_step(p, s);
  if (k->program.code_size > MAX_CODE_SIZE)
    shrink_step(p, s);
  return AFC_OK;
}

/* Regions can run in any order. The last step keeps its reads, which are those of them all. */
static void swap_regions(step *a, step *b) {
  step first = *a;
  a->kernel = b->kernel;
  b->kernel = first.kernel;
  if (b->is_continued) {
    a->reads = b->reads;
    b->reads = first.reads;
  }
}

static void share_launches(plan *p) {
  int rows = 0;
  FOR_KERNEL_STEPS (s, p) {
    if (!s->kernel->schedule.is_region || !s->is_continued) {
      rows = 0;
      continue;
    }
    const program *own = &s->kernel->program;
    step *like = s + 1;
    while (like && strcmp(own->source.chars.at, like->kernel->program.source.chars.at) != 0)
      like = like->is_continued ? like + 1 : NULL;
    if (like)
      swap_regions(s + 1, like);
    s->kernel->shares_launch = like && rows + 1 < own->table_rows;
    rows = s->kernel->shares_launch ? rows + 1 : 0;
  }
}

static afc_status generate_call(const planner *p, step *s) {
  const term *t = term_at(p->formula, s->call);
  const kernel_call *call = as_kernel_call(term_call(p->formula, t));
  if (!call)
    return AFC_OK;
  kernel_step *k = s->kernel = calloc(1, sizeof *k);
  if (!k)
    return fail_out_of_memory();
  k->program.options.index_bits = k->schedule.options.index_bits = 64;
  call->generate(p->target, call_settings(term_call_header(p->formula, t)), &k->program,
                 &k->schedule.tiling);
  return text_status(&k->program.source);
}

afc_status generate_kernels(planner *p) {
  FOR_ITEMS (s, p->plan->steps)
    TRY(s->kind == STEP_CALL ? generate_call(p, s) : AFC_OK);
  FOR_KERNEL_STEPS (s, p->plan)
    TRY(generate_step(p, s));
  share_launches(p->plan);
  return AFC_OK;
}
