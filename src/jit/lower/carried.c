/* Some axes of the largest array become the lanes. What is left of each array is its row, which is
 * lowered once for each element. A choice of lanes holds if every load of the state is then at the
 * lane's own coordinates. The choices are tried in turn, those with the most axes first. */
#include "jit/lower/carried.h"

#include "core/error.h"
#include "core/integers.h"
#include "jit/lower/lower.h"
#include "kernel/index.h"

/* Within these a GPU keeps the state in registers, and one thread takes a step in about the time of
 * the launches that it would need otherwise. */
enum { MAX_ROW_ELEMENTS = 64, MAX_STATE_BYTES = 768, MAX_STEP_WORK = 2400 };

enum { IN_ROW = -1 };

/* The lanes are the model's axes from `first` to before `end`. Arrays of another rank line up with
 * its last axes, as in broadcasting, or with its first, as (n, 4) does with (n, 4, 4). */
typedef struct lane_choice {
  int model, first, end;
  bool aligns_first_axes;
} lane_choice;

typedef struct loop_lowering {
  lowering lowering; /* whose output_at has the counters of the model's axes */
  const loop_terms *loop;
  lane_choice lanes;
  int row; /* the counter of the steps */
} loop_lowering;

/* The term that has the shape of one step's part of the array. */
static int step_term(const formula *f, const state_terms *s) {
  return s->kind == STATE_STACK ? term_at(f, s->after)->inputs[1] : s->after;
}

static int64_t length_of(const formula *f, int id, int axis) {
  return term_extent(f, term_at(f, id), axis).most;
}

/* ---- Lanes and rows ---- */

/* The model's axis along whose lanes this one runs, or IN_ROW. */
static int lane_axis(const formula *f, lane_choice lanes, int id, int axis) {
  int at =
      axis + (lanes.aligns_first_axes ? 0 : term_at(f, lanes.model)->rank - term_at(f, id)->rank);
  int64_t length = length_of(f, id, axis);
  bool is_lane =
      at >= lanes.first && at < lanes.end && length > 1 && length == length_of(f, lanes.model, at);
  return is_lane ? at : IN_ROW;
}

static int64_t row_elements(const formula *f, lane_choice lanes, int id) {
  int64_t count = 1;
  for (int axis = 0; axis < term_at(f, id)->rank; axis++)
    count *= lane_axis(f, lanes, id, axis) == IN_ROW ? length_of(f, id, axis) : 1;
  return count;
}

static place place_in_row(const loop_lowering *l, int id, int64_t element) {
  const traversal *walk = &l->lowering.traversal;
  place p = {.term = id};
  for (int axis = term_at(walk->formula, id)->rank - 1; axis >= 0; axis--) {
    int along = lane_axis(walk->formula, l->lanes, id, axis);
    int64_t length = along == IN_ROW ? length_of(walk->formula, id, axis) : 1;
    p.at[axis] = along == IN_ROW ? index_constant(walk->kernel, element % length)
                                 : l->lowering.output_at[along];
    element /= length;
  }
  return p;
}

static bool is_in_own_row(const loop_lowering *l, const place *p) {
  const traversal *walk = &l->lowering.traversal;
  for (int axis = 0; axis < term_at(walk->formula, p->term)->rank; axis++) {
    int along = lane_axis(walk->formula, l->lanes, p->term, axis);
    if (along == IN_ROW ? !is_constant(&walk->kernel->values[p->at[axis]])
                        : p->at[axis] != l->lowering.output_at[along])
      return false;
  }
  return true;
}

/* A lane stops as a whole, so it has one element of the test, and that must be the one which
 * broadcasts to its part of each carried array. */
static bool stops_whole_lanes(const formula *f, const loop_terms *loop, lane_choice lanes,
                              int test) {
  int rank = term_at(f, test)->rank;
  FOR_ITEMS (s, loop->state)
    for (int axis = 0; axis < rank; axis++)
      if (length_of(f, test, axis) > 1 &&
          lane_axis(f, lanes, test, axis) !=
              lane_axis(f, lanes, s->after, axis + term_at(f, s->after)->rank - rank))
        return false;
  return row_elements(f, lanes, test) == 1;
}

static bool has_short_rows(const formula *f, const loop_terms *loop, lane_choice lanes) {
  int64_t bytes = 0;
  FOR_ITEMS (s, loop->state) {
    int64_t count = row_elements(f, lanes, step_term(f, s));
    if (count > MAX_ROW_ELEMENTS ||
        (s->kind == STATE_TEST && !stops_whole_lanes(f, loop, lanes, s->after)))
      return false;
    if (s->kind == STATE_CARRIED)
      bytes += count * max64(dtype_bytes(term_at(f, s->after)->dtype), sizeof(int32_t));
  }
  return bytes <= MAX_STATE_BYTES;
}

/* ---- Values ---- */

static int add_value(kernel *k, value_kind kind, int origin, int first, int second) {
  value v = {kind, 0, k->values[first].dtype, {first, second, NO_VALUE}, .origin = origin};
  return kernel_add(k, v, NULL);
}

/* A complex number is carried as its two parts. */
static int part_of(kernel *k, int element, op part) {
  return is_complex(k->values[element].dtype) ? compose_op(k, part, element, NO_VALUE, NO_VALUE)
                                              : element;
}

/* Gives a value of this kind for each part of the operands, as one element. */
static int add_by_parts(kernel *k, value_kind kind, int origin, int first, int second) {
  int parts[2];
  for (int i = 0; i < COUNT_OF(parts); i++) {
    op part = i ? OP_imag : OP_real;
    parts[i] = add_value(k, kind, origin, part_of(k, first, part),
                         second == NO_VALUE ? NO_VALUE : part_of(k, second, part));
  }
  return is_complex(k->values[first].dtype)
             ? compose_op(k, OP_complex, parts[0], parts[1], NO_VALUE)
             : parts[0];
}

static int carried_at(loop_lowering *l, place p) {
  traversal *walk = &l->lowering.traversal;
  walk->kernel->overflowed |= !is_in_own_row(l, &p);
  p.skip = ZERO_INDEX;
  return add_by_parts(walk->kernel, VALUE_CARRIED, p.term, lower_leaf(walk, &p), NO_VALUE);
}

static int constant_value(kernel *k, afc_dtype dtype, constant_form form) {
  return form.is_in_code
             ? kernel_add(k, value_of_kind(VALUE_NUMBER, dtype, form.number_or_term), NULL)
             : compose_literal(k, dtype, form.number_or_term);
}

static int stop(traversal *walk, const place *p) {
  loop_lowering *l = (loop_lowering *)walk;
  if (p->term == l->loop->counter) /* which only the takes of the rows read */
    return l->row;
  const term *t = term_at(walk->formula, p->term);
  if (t->kind == NODE_CONSTANT)
    return constant_value(walk->kernel, t->dtype, l->loop->constants.at[p->term]);
  if (t->kind == NODE_BUFFER)
    FOR_ITEMS (s, l->loop->state)
      if (s->before == p->term)
        return carried_at(l, *p);
  return lower_leaf(walk, p);
}

static afc_status lower_element(loop_lowering *l, const state_terms *s, int64_t which) {
  traversal *walk = &l->lowering.traversal;
  kernel *k = walk->kernel;
  place from = place_in_row(l, step_term(walk->formula, s), which), to = from;
  int element, index;
  TRY(traverse(walk, from, &element));
  if (element == NO_VALUE)
    return l->lowering.status;
  if (s->kind == STATE_STACK) {
    to = (place){s->after, .at = {l->row}};
    memcpy(to.at + 1, from.at, sizeof to.at - sizeof *to.at);
  } else if (s->kind == STATE_TEST) {
    element = add_value(k, VALUE_STOPPED, 0, element, NO_VALUE);
  } else {
    from.term = s->before;
    element = add_by_parts(k, VALUE_LAST, 0, element, carried_at(l, from));
  }
  int array = array_at(&l->lowering, &to, &index);
  compose_store(k, array, index, element, REPLACE, 0);
  return l->lowering.status;
}

/* ---- The kernel ---- */

/* An array takes the place of what it was, unless several lanes read each element of that. */
static afc_status add_output(const loop_lowering *l, const state_terms *s) {
  const traversal *walk = &l->lowering.traversal;
  const formula *f = walk->formula;
  int64_t lanes = kernel_points(walk->kernel, ~walk->kernel->reduced);
  bool is_shared = s->kind == STATE_CARRIED &&
                   term_size(f, term_at(f, s->after)) < lanes * row_elements(f, l->lanes, s->after);
  output o = {s->after, is_shared ? NO_TERM : s->before, .combine = REPLACE, .is_kept = true};
  return vector_push(&l->lowering.step->writes, o);
}

/* The passes of a map's own loops take as long in any schedule. */
static int64_t step_work(const kernel *k) {
  int64_t work = kernel_cost(k);
  FOR_VALUES_OF_KIND (v, k, VALUE_MAP)
    work -= v->code->cost - v->code->size;
  return work;
}

static afc_status lower_lanes(loop_lowering *l, bool *holds) {
  traversal *walk = &l->lowering.traversal;
  const formula *f = walk->formula;
  kernel *k = walk->kernel;
  step *own = l->lowering.step;
  for (int axis = l->lanes.first; axis < l->lanes.end; axis++)
    l->lowering.output_at[axis] =
        index_new_axis(k, term_extent(f, term_at(f, l->lanes.model), axis), false);
  l->row = index_new_axis(k, (extent){l->loop->steps, NO_PARAMETER}, true);
  FOR_ITEMS (s, l->loop->state) {
    for (int64_t i = 0; i < row_elements(f, l->lanes, step_term(f, s)) && !k->overflowed; i++)
      TRY(lower_element(l, s, i));
    TRY(add_output(l, s));
  }
  if (k->overflowed)
    return AFC_OK;
  TRY(keep_lowered(own, k));
  own->kernel->schedule.kind = SCHEDULE_LOOP;
  own->kernel->is_reversed = l->loop->is_reversed;
  *holds = step_work(k) <= MAX_STEP_WORK;
  return AFC_OK;
}

static afc_status try_lanes(planner *p, const loop_terms *loop, lane_choice lanes) {
  if (p->plan->steps.count || !has_short_rows(p->formula, loop, lanes))
    return AFC_OK;
  TRY(plan_insert_step(p->plan, 0, STEP_KERNEL));
  loop_lowering l = {
      {{p, stop, .finish = lower_term}, .step = p->plan->steps.at}, loop, lanes, ZERO_INDEX};
  bool holds = false;
  traversal_begin(&l.lowering.traversal);
  afc_status status = lower_lanes(&l, &holds);
  traversal_free(&l.lowering.traversal);
  if (!holds)
    plan_clear_steps(p->plan);
  return status;
}

/* Says whether a thread can compute any one element of each term by itself, and notes in the
 * states what a traversal asks of them. */
static bool prepare_terms(planner *p, const loop_terms *loop) {
  const formula *f = p->formula;
  FOR_TERMS (id, f)
    p->states[id] = (term_state){NO_TERM, .is_unrolled = term_at(f, id)->kind == NODE_REDUCE};
  FOR_ITEMS (s, loop->state)
    p->states[s->after].is_kept = true;
  FOR_TERMS (id, f) {
    const term *t = term_at(f, id);
    if (is_unrolled(p, id) ? term_reduced_count(f, t) > MAX_UNROLLED_PIECES
                           : t->kind > NODE_REDUCE && !p->states[id].is_kept)
      return false;
    FOR_TERM_INPUTS (input, f, t)
      add_term(&p->states[input].consumer, id);
  }
  return true;
}

afc_status lower_loop(planner *p, const loop_terms *loop) {
  const formula *f = p->formula;
  if (!prepare_terms(p, loop))
    return AFC_OK;
  int model = step_term(f, loop->state.at);
  FOR_ITEMS (s, loop->state)
    if (term_size(f, term_at(f, step_term(f, s))) > term_size(f, term_at(f, model)))
      model = step_term(f, s);
  int rank = term_at(f, model)->rank;
  for (int count = rank; count > 0; count--)
    for (int first = 0; first + count <= rank; first++) {
      TRY(try_lanes(p, loop, (lane_choice){model, first, first + count, false}));
      TRY(try_lanes(p, loop, (lane_choice){model, first, first + count, true}));
    }
  return try_lanes(p, loop, (lane_choice){.model = model});
}
