/* The planner. It keeps a stack of groups: terms of one shape that should share a kernel. The top
 * group is lowered; if that wants other terms first, they become groups above it, and it is lowered
 * again later. Otherwise it is scheduled, generated and compiled, and becomes the next step. */
#include "jit/plan/plan.h"

#include <stdlib.h>

#include "core/error.h"
#include "jit/explain.h"
#include "jit/plan/lower.h"
#include "jit/plan/reuse.h"
#include "jit/plan/schedule.h"
#include "jit/run/kernel_cache.h"

typedef struct planner {
  engine *engine;
  const formula *formula;
  target *target;
  explanation *explanation;
  plan *plan;
  term_state *states;
  VECTOR(int) groups; /* each is its members, then their number */
  bool must_restart;
  schedule schedule;
  program program;
  workbench bench;
  kernel kernels[2];
} planner;

static int term_count(const planner *p) { return (int)p->formula->terms.count; }
static const term *term_at(const planner *p, int id) { return &p->formula->terms.at[id]; }

/* Makes groups of the wanted terms, with the earliest on top. */
static afc_status push_wanted(planner *p) {
  for (int last = term_count(p) - 1; last >= 0; last--) {
    if (!p->states[last].is_wanted)
      continue;
    int count = 0;
    for (int id = 0; id <= last; id++)
      if (p->states[id].is_wanted &&
          terms_share_shape(p->formula, term_at(p, id), term_at(p, last))) {
        p->states[id].is_wanted = false;
        TRY(vector_push(&p->groups, id));
        count++;
      }
    TRY(vector_push(&p->groups, count));
  }
  return AFC_OK;
}

static bool is_staged_write(const planner *p, int id) {
  return term_at(p, id)->kind == NODE_WRITE && p->states[term_at(p, id)->inputs[0]].is_stored;
}

/* Values that are staged come first and their writes last, when nothing is left to read. */
static afc_status push_roots(planner *p) {
  for (int round = 0; round < 3; round++) {
    for (int id = 0; id < term_count(p); id++)
      if (term_at(p, id)->is_root && is_staged_write(p, id) == (round != 1))
        p->states[round == 2 ? term_at(p, id)->inputs[0] : id].is_wanted = true;
    TRY(push_wanted(p));
  }
  return AFC_OK;
}

/* Drops the members that were planned since the group was made, and gives how many remain. */
static int refresh_top_group(planner *p) {
  int count = p->groups.at[--p->groups.count], kept = 0;
  int *members = &p->groups.at[p->groups.count -= (size_t)count];
  for (int i = 0; i < count; i++)
    if (!p->states[members[i]].is_planned)
      members[kept++] = members[i];
  members[kept] = kept;
  p->groups.count += kept ? (size_t)kept + 1 : 0;
  return kept;
}

static afc_status make_smaller(planner *p, const int *members, int count) {
  for (int id = 0; id < term_count(p); id++)
    p->states[id].is_wanted = false;
  for (int i = 0; i < count / 2; i++)
    p->states[members[i]].is_wanted = true;
  return count > 1 ? AFC_OK : cut_in_half(p->formula, p->states, members[0]);
}

static afc_status fill_step(planner *p, step *s) {
  const program *code = &p->program;
  s->index_bits = code->options.index_bits;
  s->launch_count = code->launch_count;
  memcpy(s->grids, code->grids, sizeof s->grids);
  s->partial_bytes = code->partial_bytes;
  TRY(vector_append(&s->arguments, code->arguments, (size_t)code->argument_count));
  for (int slot = 0; slot < code->argument_count; slot++)
    if (code->bindings[slot] != BIND_NOTHING)
      TRY(vector_push(&s->patches, (patch){slot, code->bindings[slot]}));
  if (p->explanation)
    return explain_kernel(p->explanation, p->formula, p->bench.kernel, code);
  return kernel_cache_acquire(p->engine, code, &s->kernel);
}

static afc_status add_step(planner *p, step *s, const int *members, int count) {
  TRY(fill_step(p, s));
  TRY(vector_push(&p->plan->steps, *s));
  *s = (step){0};
  for (int i = 0; i < count; i++)
    p->states[members[i]].is_planned = true;
  FOR_VALUES (v, p->bench.kernel) {
    if (v->kind == VALUE_LOAD)
      p->states[v->constant].last_step = (int)p->plan->steps.count - 1;
  }
  return AFC_OK;
}

static void free_step(step *s) {
  if (s->kernel)
    kernel_cache_release(s->kernel);
  free(s->arguments.at);
  free(s->patches.at);
  free(s->outputs.at);
  free(s->releases.at);
}

/* Makes the lowered kernel a step, or else marks the terms that must come first. */
static afc_status compile_group(planner *p, step *s, const int *members, int count) {
  p->schedule = (schedule){.options = p->formula->options};
  p->must_restart =
      stage_hazards(p->bench.kernel, p->formula, p->states, members, count, &p->schedule.in_place);
  if (p->must_restart)
    return AFC_OK;
  TRY(choose_buffers(p->bench.kernel, p->formula, p->states, members, count, s,
                     &p->schedule.in_place));
  if (!schedule_kernel(&p->bench, p->target, &p->schedule)) {
    value_set feeding = reductions_feeding_rows(p->bench.kernel);
    FOR_VALUES_IN (v, p->bench.kernel, &feeding)
      cut_reduction(p->formula, p->states, (int)v->constant);
    return AFC_OK;
  }
  const kernel *k = p->bench.kernel;
  if (k->overflowed)
    return make_smaller(p, members, count);
  TRY(schedule_index_width(k, &p->schedule));
  text_free(&p->program.source);
  p->program.argument_count = 0;
  p->program.partial_bytes = 0;
  TRY(p->target->generate(p->target, k, &p->schedule, &p->program));
  if (p->program.argument_count > MAX_ARGUMENTS)
    return make_smaller(p, members, count);
  return add_step(p, s, members, count);
}

static bool any_wanted(const planner *p) {
  for (int id = 0; id < term_count(p); id++)
    if (p->states[id].is_wanted)
      return true;
  return false;
}

static afc_status plan_group(planner *p, const int *members, int count) {
  TRY(lower(p->bench.kernel, p->formula, p->states, members, count));
  if (p->bench.kernel->overflowed) {
    TRY(make_smaller(p, members, count));
  } else if (!any_wanted(p)) {
    step s = {0};
    afc_status status = compile_group(p, &s, members, count);
    free_step(&s);
    TRY(status);
  }
  int wanted_members = 0;
  for (int i = 0; i < count; i++)
    wanted_members += p->states[members[i]].is_wanted;
  if (wanted_members == count) /* the same group again would get nowhere */
    p->states[members[count - 1]].is_wanted = false;
  return push_wanted(p);
}

static void clear_steps(plan *built) {
  for (size_t i = 0; i < built->steps.count; i++)
    free_step(&built->steps.at[i]);
  built->steps.count = 0;
}

static afc_status plan_all(planner *p) {
  TRY(cuts_begin(p->formula, p->states));
  do {
    p->must_restart = false;
    p->groups.count = 0;
    clear_steps(p->plan);
    for (int id = 0; id < term_count(p); id++)
      p->states[id].is_planned = false;
    TRY(push_roots(p));
    while (p->groups.count && !p->must_restart) {
      int count = refresh_top_group(p);
      if (count)
        TRY(plan_group(p, &p->groups.at[p->groups.count - 1 - (size_t)count], count));
    }
  } while (p->must_restart);
  return settle_buffers(p->formula, p->states, p->plan);
}

afc_status plan_build(engine *e, explanation *x, plan **built) {
  planner *p = malloc(sizeof *p); /* mostly room for kernels, which stays untouched */
  if (!p)
    return fail_out_of_memory();
  memset(p, 0, offsetof(planner, bench));
  p->engine = e;
  p->formula = &e->formula;
  p->target = x ? x->target : e->device->target;
  p->explanation = x;
  p->bench.kernel = &p->kernels[0];
  p->bench.spare = &p->kernels[1];
  p->plan = calloc(1, sizeof *p->plan);
  p->states = calloc(e->formula.terms.count, sizeof *p->states);
  afc_status status = p->plan && p->states ? plan_all(p) : fail_out_of_memory();
  if (status == AFC_OK)
    status = formula_copy(&p->plan->key, &e->formula);
  if (status == AFC_OK)
    *built = p->plan;
  else
    plan_free(p->plan);
  text_free(&p->program.source);
  free(p->groups.at);
  free(p->states);
  free(p);
  return status;
}

void plan_free(plan *p) {
  if (!p)
    return;
  clear_steps(p);
  free(p->steps.at);
  formula_free(&p->key);
  free(p);
}
