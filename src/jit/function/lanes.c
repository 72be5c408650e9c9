/* The schedule for a loop whose body keeps each element, or each short row, to itself: one kernel
 * with the loop inside, and the state in registers. */
#include <stdlib.h>

#include "core/float_mode.h"
#include "graph/elementwise.h"
#include "jit/evaluate.h"
#include "jit/function/step.h"
#include "jit/lower/carried.h"

/* A loop with no rows serves any number of steps, and its threads get their shares as for this. */
enum { USUAL_STEPS = 256 };

/* A kernel with too much code is made again with less unrolled, and then given up. */
static afc_status run_loop_passes(planner *p, const void *loop) {
  for (int shrinks = 0; shrinks <= MAX_SHRINKS; shrinks++) {
    TRY(lower_loop(p, loop));
    if (!p->plan->steps.count)
      return AFC_OK;
    TRY(schedule_kernels(p));
    kernel_step *k = p->plan->steps.at->kernel;
    k->schedule.shrinks = shrinks;
    p->target->fit(p->target, &k->scheduled, &k->schedule);
    TRY(generate_program(p, p->plan->steps.at));
    if (k->program.arguments.count <= MAX_ARGUMENTS && k->program.code_size <= MAX_CODE_SIZE) {
      TRY(lay_out_memory(p));
      return plan_verify(p->plan);
    }
    plan_clear_steps(p->plan);
  }
  return AFC_OK;
}

static bool is_in_kernel(const state_layout *state, int which) {
  return which != state->counter && (which != state->stop || which == state->done);
}

/* The kernel counts the rows and stops its lanes by itself. So the next state is what the body
 * gives, and the rest is passed on untouched. */
static afc_status simplify_next_state(graph *g, step_graph *s) {
  for (int i = 0; i < s->state->first_stack; i++) {
    node *next = is_in_kernel(s->state, i)
                     ? node_copy_as(g, node_retain(s->results.at[i]), s->results.at[i]->dtype)
                     : node_retain(s->inputs.at[i]);
    if (!next)
      return g->status;
    node_release(g, s->after.at[i]);
    s->after.at[i] = next;
  }
  return AFC_OK;
}

static int first_equal_constant(const description *d, const node *n) {
  FOR_ITEMS (other, d->walk.order)
    if ((*other)->kind == NODE_CONSTANT && (*other)->dtype == n->dtype &&
        (*other)->bits == n->bits && (*other)->is_symbolic == n->is_symbolic)
      return (*other)->slot;
  return n->slot;
}

/* Whether it is an op on integers that a compiler makes much cheaper if it knows the second. */
static bool shifts_or_divides(const node *n) {
  return n->kind == NODE_OP && is_integer(n->dtype) &&
         (op_table[n->op].rule == RULE_SHIFT || n->op == OP_floor_divide || n->op == OP_remainder);
}

/* A function's numbers never change. So equal ones can be one literal, and work that several of its
 * results spell out is done once. */
static afc_status choose_constant_forms(const description *d, loop_terms *loop) {
  FOR_ITEMS (listed, d->walk.order) {
    const node *n = *listed, *by = shifts_or_divides(n) ? n->inputs[1] : NULL;
    int equal = n->kind == NODE_CONSTANT ? first_equal_constant(d, n) : NO_TERM;
    TRY(vector_push(&loop->constants, (constant_form){false, equal}));
    if (by && by->kind == NODE_CONSTANT && !by->is_symbolic && by->bits <= INT32_MAX)
      loop->constants.at[by->slot] = (constant_form){true, (int)by->bits};
  }
  return AFC_OK;
}

/* Leaves the loop with no state if its body is too long for any kernel. */
static afc_status describe_loop(engine *e, const step_graph *s, loop_terms *loop) {
  const state_layout *state = s->state;
  description *d = &e->description;
  walk_begin(&d->walk, &e->graph);
  for (int i = 0; i < state->count; i++) {
    TRY(walk_add(&d->walk, &e->graph, s->inputs.at[i], false));
    TRY(walk_add(&d->walk, &e->graph, s->after.at[i], false));
  }
  TRY(describe_formula(d, e->options, false));
  if (term_count(&d->formula) > MAX_VALUES)
    return AFC_OK;
  TRY(choose_constant_forms(d, loop));
  loop->counter = state->counter == NO_STATE ? NO_TERM : s->inputs.at[state->counter]->slot;
  loop->steps = state->counter == NO_STATE ? USUAL_STEPS : s->loop->steps;
  loop->is_reversed = s->loop->reverse && state->counter != NO_STATE;
  for (int i = 0; i < state->count; i++) {
    state_terms own = {i < state->carried ? STATE_CARRIED
                       : i == state->done ? STATE_TEST
                                          : STATE_STACK,
                       s->inputs.at[i]->slot, s->after.at[i]->slot};
    if (!is_in_kernel(state, i))
      continue;
    d->formula.terms.at[own.before].escapes = false; /* its heir is written, which is the loop's */
    d->formula.terms.at[own.after].role = ROLE_RESULT;
    TRY(vector_push(&loop->state, own));
  }
  return AFC_OK;
}

afc_status link_lanes(linker *l, step_graph *s, bool *suits) {
  USE_DEFAULT_FLOAT_MODE();
  bool may_suit =
      s->is_exact && s->state->carried && (s->state->counter == NO_STATE || s->loop->steps > 1);
  FOR_ITEMS (next, s->after)
    may_suit &= (*next)->size > 0;
  if (!may_suit)
    return AFC_OK;
  TRY(simplify_next_state(&l->engine->graph, s));
  loop_terms loop = {0};
  afc_status status = describe_loop(l->engine, s, &loop);
  if (status == AFC_OK && loop.state.count)
    status = pipeline_run_with(l->engine, run_loop_passes, &loop, suits);
  free(loop.constants.at);
  free(loop.state.at);
  l->stage->steps = ALL_STEPS;
  return status;
}
