/* The schedule of a loop whose step is a stencil on a large grid: one kernel takes several steps
 * for each pass over memory. kernel/stencil.h says how. */
#include "core/integers.h"
#include "graph/elementwise.h"
#include "jit/evaluate.h"
#include "jit/function/step.h"
#include "jit/fuse/fuse.h"
#include "jit/schedule/schedule.h"
#include "jit/schedule/taps.h"
#include "kernel/guards.h"

enum { MAX_STEP_TERMS = 1024 }; /* a step of more is bound by its arithmetic */

/* The estimate must promise so much, over a loop of the usual length. */
#define MIN_GAIN 1.2
enum { USUAL_STEPS = 64, MAX_DEPTH = 12 };

typedef struct stencil_loop {
  int carried;
  int inputs[MAX_FIELDS], results[MAX_FIELDS]; /* terms; an input that nothing reads is NO_TERM */
  int threads;
  int64_t max_depth;
  int64_t *depth; /* gets the steps of a pass */
} stencil_loop;

/* ---- The passes ---- */

/* A halo computes on values that the loop never has. So no term may fail on one, or loop. */
static bool suits_a_halo(const planner *p, int id) {
  const term *t = term_at(p->formula, id);
  switch (t->kind) {
  case NODE_OP: return !term_is_check(t);
  case NODE_MAP: return !map_code_in(term_settings(p->formula, t))->has_loop;
  case NODE_REDUCE: return is_unrolled(p, id);
  default: return t->kind <= NODE_OVERLAY;
  }
}

/* Lowers the whole step as one kernel, unless some of it does not suit. No term has just one
 * consumer, so that no load has a condition. */
static afc_status lower_whole_step(planner *p, const stencil_loop *loop, bool *is_lowered) {
  FOR_TERMS (id, p->formula) {
    bool is_result = term_at(p->formula, id)->role;
    p->states[id] = (term_state){SEVERAL_TERMS, is_result, .is_kept = is_result, .call = NO_TERM};
  }
  choose_unrolled_reductions(p);
  FOR_TERMS (id, p->formula)
    if (!suits_a_halo(p, id))
      return AFC_OK;
  TRY(plan_insert_step(p->plan, 0, STEP_KERNEL));
  step *s = p->plan->steps.at;
  s->kernel->reduction = NO_TERM;
  for (int i = 0; i < loop->carried; i++)
    TRY(vector_push(&s->writes,
                    (output){loop->results[i], NO_TERM, .combine = REPLACE, .is_kept = true}));
  TRY(lower_kernels(p));
  *is_lowered = !p->must_go_back;
  return AFC_OK;
}

static int array_of(const kernel *k, value_kind kind, int id) {
  FOR_VALUES_OF_KIND (v, k, kind)
    if (k->arrays[v->array].buffer == id)
      return (int)v->array;
  return NO_ARRAY;
}

static bool is_coefficient(const planner *p, const stencil_loop *loop, int id) {
  const formula *f = p->formula;
  for (int i = 0; i < loop->carried; i++)
    if (loop->inputs[i] == id)
      return false;
  return term_at(f, id)->kind == NODE_BUFFER &&
         loop_shapes_equal(term_loop_shape(f, term_at(f, id)),
                           term_loop_shape(f, term_at(f, loop->results[0])));
}

static void describe_grid(const planner *p, const kernel *k, const stencil_loop *loop, stencil *s) {
  s->threads = loop->threads;
  s->axes[PLANE] = k->axis_count > 1 ? 0 : NO_LOOP_AXIS;
  s->axes[ROW] = k->axis_count > 2 ? 1 : NO_LOOP_AXIS;
  s->axes[COLUMN] = k->axis_count - 1;
  for (int axis = 0; axis < GRID_AXES; axis++)
    s->extents[axis] = extent_of(k, s->axes[axis]);
  for (int i = 0; i < loop->carried; i++)
    s->fields[s->field_count++] = (field){term_at(p->formula, loop->results[i])->dtype,
                                          array_of(k, VALUE_LOAD, loop->inputs[i]),
                                          .output = array_of(k, VALUE_STORE, loop->results[i])};
  FOR_TERMS (id, p->formula)
    if (p->target->costs.carries_coefficients && s->field_count < MAX_FIELDS &&
        is_coefficient(p, loop, id) && array_of(k, VALUE_LOAD, id) != NO_ARRAY)
      s->fields[s->field_count++] =
          (field){term_at(p->formula, id)->dtype, array_of(k, VALUE_LOAD, id), .output = NO_ARRAY};
}

/* One kernel serves loops of any length. The steps that its passes leave over are slower, so the
 * depths are those that divide round numbers. */
static bool choose_depth(const target *t, const kernel *k, int64_t max_depth, schedule *s) {
  static const int depths[] = {2, 3, 4, 6, 8, MAX_DEPTH};
  double needed = MIN_GAIN;
  stencil best = {0};
  for (const int *depth = depths; depth < depths + COUNT_OF(depths) && *depth <= max_depth;
       depth++) {
    s->stencil.depth = *depth;
    double gain = t->tile_stencil(t, k, s);
    double left_over = (*depth - 1) / 2.0 / USUAL_STEPS;
    gain /= 1 - left_over + left_over * gain;
    if (gain >= needed) {
      best = s->stencil;
      needed = gain;
    }
  }
  s->stencil = best;
  return best.depth;
}

static afc_status schedule_step(planner *p, const stencil_loop *loop, bool *suits) {
  kernel_step *code = p->plan->steps.at->kernel;
  const kernel *k = NULL;
  schedule s = {SCHEDULE_STENCIL_LOOP, p->formula->options, space_of(all_axes(&code->lowered)),
                .inner_axis = code->lowered.axis_count - 1, .cross_axis = NO_LOOP_AXIS};
  describe_grid(p, &code->lowered, loop, &s.stencil);
  TRY(write_with_taps(&code->lowered, &s.stencil, &p->builder, &k));
  if (!k)
    return AFC_OK;
  rewriter_begin(&p->rewriter, k);
  if (narrow_to_interior(&p->rewriter, all_axes(k), &s.box))
    s.interior = *p->rewriter.kernel;
  if (!choose_depth(p->target, k, loop->max_depth, &s))
    return AFC_OK;
  *loop->depth = s.stencil.depth;
  TRY(choose_index_width(k, &s));
  *suits = p->target->fit(p->target, k, &s);
  return keep_schedule(code, k, &s);
}

static afc_status run_stencil_passes(planner *p, const stencil_loop *loop, bool *suits) {
  bool is_lowered = false;
  TRY(lower_whole_step(p, loop, &is_lowered));
  TRY(is_lowered ? schedule_step(p, loop, suits) : AFC_OK);
  if (!*suits)
    return AFC_OK;
  TRY(assign_buffers(p));
  TRY(generate_program(p, p->plan->steps.at));
  const program *made = &p->plan->steps.at->kernel->program;
  *suits = made->arguments.count <= MAX_ARGUMENTS && made->code_size <= MAX_CODE_SIZE;
  TRY(lay_out_memory(p));
  return plan_verify(p->plan);
}

/* A kernel with too much code is made again with fewer steps. A step that passes the limits of all
 * such kernels can still run by itself. */
static afc_status plan_stencil(planner *p, const void *settings) {
  stencil_loop loop = *(const stencil_loop *)settings;
  afc_status status = AFC_OK;
  for (bool suits = false; !suits && status == AFC_OK && loop.max_depth > 1;
       loop.max_depth = *loop.depth - 1) {
    *loop.depth = 0;
    status = run_stencil_passes(p, &loop, &suits);
    if (!suits || status != AFC_OK)
      plan_clear_steps(p->plan);
  }
  return status == AFC_ERROR_LIMIT ? AFC_OK : status;
}

/* ---- The graph ---- */

static bool carries_only_grids(const step_graph *s) {
  if (s->state->count != s->state->carried || s->state->carried > MAX_FIELDS || !s->after.count)
    return false;
  const node *first = s->inputs.at[0];
  int axes = 0;
  for (int axis = 0; axis < first->rank; axis++)
    axes += first->words[axis] > 1;
  for (node *const *n = s->inputs.at; n < s->inputs.at + s->state->carried; n++)
    if ((*n)->kind != NODE_BUFFER || (*n)->rank != first->rank ||
        memcmp((*n)->words, first->words, first->rank * sizeof *first->words) != 0)
      return false;
  return first->size && axes >= 1 && axes <= GRID_AXES;
}

/* An array that a step only passes on has changed after two, so it too becomes a result. */
static afc_status walk_results(engine *e, step_graph *s) {
  graph *g = &e->graph;
  FOR_ITEMS (result, s->after)
    if (!node_is_pending(*result) && !(*result = node_copy_as(g, *result, (*result)->dtype)))
      return g->status;
  walk_begin(&e->description.walk, g);
  FOR_ITEMS (result, s->after)
    TRY(walk_add(&e->description.walk, g, *result, true));
  return AFC_OK;
}

/* With fast math a compiler may round each form of a step in its own way. */
static afc_status link_passes(linker *l, step_graph *s, int64_t max_depth, bool *suits) {
  engine *e = l->engine;
  description *c = &e->description;
  if (!s->is_exact || e->options.fast_math || e->options.scalar_access || !carries_only_grids(s))
    return AFC_OK;
  TRY(walk_results(e, s));
  if (c->walk.order.count > MAX_STEP_TERMS)
    return AFC_OK;
  TRY(describe_formula(c, e->options, false));
  c->formula.unrolls_short_sums = l->unrolls_short_sums;
  stencil_loop loop = {s->state->carried, .threads = (int)device_threads(e->device), max_depth,
                       &l->stage->steps};
  for (int i = 0; i < loop.carried; i++) {
    const node *input = s->inputs.at[i];
    loop.inputs[i] = input->visit == e->graph.visit ? input->slot : NO_TERM;
    loop.results[i] = s->after.at[i]->slot;
    c->formula.terms.at[loop.results[i]].role = ROLE_RESULT;
  }
  return pipeline_run_with(e, plan_stencil, &loop, suits);
}

afc_status link_stencil_loop(linker *l, step_graph *s, bool *suits) {
  return link_passes(l, s, MAX_DEPTH, suits);
}

/* A third of the depth leaves few steps over in turn, and compiles in a fraction of the time. */
afc_status link_shallow_stencil_loop(linker *l, step_graph *s, bool *suits) {
  const executable *x = l->stage->executable;
  int64_t depth = x->stage_count ? x->stages[0].steps / 3 : 0;
  return depth > 1 ? link_passes(l, s, depth, suits) : AFC_OK;
}
