/* A view is a function from its own indices to its input's. So lowering starts from the loop
 * counters, pushes coordinates down through the views until they reach buffers, and builds values
 * on the way back. It remembers each term at each place, and so never rewrites a shared term. */
#include "jit/plan/lower.h"

#include <stdlib.h>

#include "core/error.h"
#include "kernel/compose.h"
#include "kernel/index.h"

enum { MAX_VISITS = 4 * MAX_VALUES, MAX_REDUCTIONS = 16 };

/* An element of a term. `skip` is an index that is not 0 where the element goes unused. */
typedef struct place {
  int term, skip;
  int at[AFC_MAX_DIMS];
} place;

typedef struct visit {
  place place;
  int value;
  int earlier; /* one more than the number of the previous visit to this term, or 0 */
} visit;

typedef struct frame {
  place place;
  int done; /* how many inputs have their values */
  int inputs[MAX_UNROLLED];
  int misses; /* of an overlay: an index that is 0 where the patch lies */
} frame;

typedef struct lowering {
  kernel *kernel;
  const formula *formula;
  term_state *states;
  place output;
  int first_reduction, reduction_count;
  int reduced_at[AFC_MAX_DIMS]; /* the counters of the reduced axes, in order */
  bool holds_rows;              /* they are axes of the output too */
  int *last_visits;
  VECTOR(visit) visits;
  VECTOR(frame) frames;
} lowering;

static const term *term_at(const lowering *l, int id) { return &l->formula->terms.at[id]; }
static const int64_t *shape_of(const lowering *l, const term *t) {
  return term_shape(l->formula, t);
}

static int position_in(lowering *l, const term *t, const int *at) {
  int64_t strides[AFC_MAX_DIMS];
  dense_strides(t->rank, shape_of(l, t), strides);
  return index_flatten(l->kernel, t->rank, at, strides);
}

static int offset_in(lowering *l, const term *t, const int *at) {
  if (t->kind != NODE_WINDOW)
    return position_in(l, t, at);
  return index_flatten(l->kernel, t->rank, at, term_parameters(l->formula, t));
}

static array_view array_of(const lowering *l, int id) {
  const term *t = term_at(l, id);
  bool is_dense = t->kind != NODE_WINDOW;
  array_view array = {id, t->alignment, t->dtype, 0, is_dense ? term_size(l->formula, t) - 1 : 0};
  for (int axis = 0; axis < t->rank && !is_dense; axis++) {
    int64_t reach = term_parameters(l->formula, t)[axis] * (shape_of(l, t)[axis] - 1);
    *(reach < 0 ? &array.lowest : &array.highest) += reach;
  }
  return array;
}

static int load(lowering *l, const place *p) {
  array_view array = array_of(l, p->term);
  return compose_load(l->kernel, &array, offset_in(l, term_at(l, p->term), p->at), p->skip);
}

/* ---- Reductions ---- */

static bool is_reduced(const lowering *l, const term *reduction, int axis) {
  return term_parameters(l->formula, reduction)[0] >> axis & 1;
}

static int64_t reduced_count(const lowering *l, const term *reduction) {
  return term_size(l->formula, term_at(l, reduction->inputs[0])) / term_size(l->formula, reduction);
}

static afc_dims reduced_extents(const lowering *l, const term *reduction) {
  const term *input = term_at(l, reduction->inputs[0]);
  afc_dims extents = {0};
  for (int axis = 0; axis < input->rank; axis++)
    if (is_reduced(l, reduction, axis) && shape_of(l, input)[axis] > 1)
      extents.at[extents.count++] = shape_of(l, input)[axis];
  return extents;
}

/* The first reduction sets the reduced axes: new ones if it has a result for each output, or else
 * those of the output that it is broadcast along, as the maximum is in a softmax. */
static bool begin_reducing(lowering *l, const term *reduction, axis_set free_axes) {
  kernel *k = l->kernel;
  afc_dims extents = reduced_extents(l, reduction);
  int matched = 0;
  for (int axis = 0; axis < AFC_MAX_DIMS; axis++) {
    const value *counter = &k->values[l->output.at[axis]];
    if (!(counter->axes & free_axes))
      continue;
    if (matched == extents.count || extents.at[matched] != counter->high + 1)
      return false;
    l->reduced_at[matched++] = l->output.at[axis];
  }
  if (free_axes && matched != extents.count)
    return false;
  k->reduced = free_axes;
  l->holds_rows = free_axes != 0;
  for (int i = matched; i < extents.count; i++)
    l->reduced_at[i] = index_new_axis(k, extents.at[i], true);
  return true;
}

static bool reduce_alike(const lowering *l, const term *a, const term *b) {
  return terms_share_shape(l->formula, term_at(l, a->inputs[0]), term_at(l, b->inputs[0])) &&
         term_parameters(l->formula, a)[0] == term_parameters(l->formula, b)[0];
}

/* Whether the kernel's loops can compute each element of the reduction once. */
static bool accept_reduction(lowering *l, const place *p) {
  const kernel *k = l->kernel;
  const term *t = term_at(l, p->term);
  axis_set used = 0, all = all_axes(k);
  for (int axis = 0; axis < t->rank; axis++)
    used |= k->values[p->at[axis]].axes;
  if (kernel_points(k, used) > term_size(l->formula, t) || l->reduction_count == MAX_REDUCTIONS)
    return false;
  bool fits = l->reduction_count ? used == (all & ~k->reduced) &&
                                       reduce_alike(l, t, term_at(l, l->first_reduction))
                                 : begin_reducing(l, t, all & ~used);
  if (fits && l->reduction_count++ == 0)
    l->first_reduction = p->term;
  return fits;
}

static void place_in_reduced(const lowering *l, const place *p, const int *reduced_at,
                             place *input) {
  const term *t = term_at(l, p->term), *from = term_at(l, input->term);
  for (int axis = 0, kept = 0; axis < from->rank; axis++)
    if (!is_reduced(l, t, axis))
      input->at[axis] = p->at[t->rank == from->rank ? axis : kept++];
    else if (shape_of(l, from)[axis] > 1)
      input->at[axis] = *reduced_at++;
  input->skip = ZERO_INDEX;
}

static int finish_reduction(lowering *l, const frame *f) {
  const term *t = term_at(l, f->place.term);
  if (reduced_count(l, t) <= MAX_UNROLLED)
    return compose_unrolled(l->kernel, t->op, f->done, f->inputs);
  afc_dims extents = reduced_extents(l, t);
  int64_t strides[AFC_MAX_DIMS];
  dense_strides(extents.count, extents.at, strides);
  int position = index_flatten(l->kernel, extents.count, l->reduced_at, strides);
  return compose_reduction(l->kernel, t->op, f->inputs[0], position, f->place.term, l->holds_rows);
}

/* ---- From a term's place to its inputs' ---- */

static void place_in_view(lowering *l, const place *p, place *input) {
  const term *from = term_at(l, input->term);
  const axis_map *maps = (const axis_map *)term_parameters(l->formula, term_at(l, p->term));
  for (int axis = 0; axis < from->rank; axis++) {
    const axis_map *m = &maps[axis];
    int at = index_affine(l->kernel, m->offset, m->step,
                          m->source == NO_AXIS ? ZERO_INDEX : p->at[m->source]);
    if (m->divisor > 1)
      at = index_divide(l->kernel, at, m->divisor).quotient;
    if (m->border != NO_BORDER)
      at = index_border(l->kernel, at, shape_of(l, from)[axis], (afc_border)m->border);
    input->at[axis] = at;
  }
}

/* Reads the nearest element of the patch, so that even an unused load stays inside its buffer. */
static int place_in_patch(lowering *l, const place *p, place *patch) {
  kernel *k = l->kernel;
  const term *t = term_at(l, patch->term);
  const placement *places = (const placement *)term_parameters(l->formula, term_at(l, p->term));
  int misses = ZERO_INDEX;
  for (int axis = 0; axis < t->rank; axis++) {
    int64_t step = places[axis].step;
    int from_start = index_affine(k, -places[axis].start, 1, p->at[axis]);
    int nearest = index_clamp(k, from_start, (shape_of(l, t)[axis] - 1) * step);
    patch->at[axis] = index_divide(k, nearest, step).quotient;
    misses =
        index_add(k, misses, 1, index_nonzero(k, index_add(k, from_start, -step, patch->at[axis])));
  }
  return index_nonzero(k, misses);
}

static void place_in_take(lowering *l, const frame *f, place *input) {
  const term *t = term_at(l, f->place.term), *from = term_at(l, input->term);
  int axis = (int)term_parameters(l->formula, t)[0], index_rank = term_at(l, t->inputs[1])->rank;
  for (int i = 0; i < from->rank; i++)
    if (f->done == 0)
      input->at[i] = f->place.at[axis + i];
    else if (i == axis)
      input->at[i] = index_gathered(l->kernel, f->inputs[0], shape_of(l, from)[axis] - 1);
    else
      input->at[i] = f->place.at[i < axis ? i : i - 1 + index_rank];
}

static int inputs_needed(const lowering *l, const term *t) {
  if (t->kind == NODE_REDUCE)
    return reduced_count(l, t) <= MAX_UNROLLED ? (int)reduced_count(l, t) : 1;
  int count = 0;
  FOR_TERM_INPUTS (input, t)
    count++;
  return count;
}

/* The patch of an overlay and the indices of a take come first: they decide the other's place. */
static place next_input(lowering *l, frame *f) {
  kernel *k = l->kernel;
  const place *p = &f->place;
  const term *t = term_at(l, p->term);
  bool is_reversed = t->kind == NODE_OVERLAY || t->kind == NODE_TAKE;
  int which = t->kind == NODE_REDUCE ? 0 : is_reversed ? 1 - f->done : f->done;
  place input = {.term = t->inputs[which], .skip = p->skip};
  const term *from = term_at(l, input.term);
  if (t->kind == NODE_VIEW) {
    place_in_view(l, p, &input);
  } else if (t->kind == NODE_RESHAPE) {
    index_unflatten(k, position_in(l, t, p->at), from->rank, shape_of(l, from), input.at);
  } else if (t->kind == NODE_TAKE) {
    place_in_take(l, f, &input);
  } else if (t->kind == NODE_REDUCE) {
    afc_dims extents = reduced_extents(l, t);
    int point[AFC_MAX_DIMS];
    index_unflatten(k, index_constant(k, f->done), extents.count, extents.at, point);
    place_in_reduced(l, p, reduced_count(l, t) <= MAX_UNROLLED ? point : l->reduced_at, &input);
  } else if (t->kind == NODE_OVERLAY && which == 1) {
    f->misses = place_in_patch(l, p, &input);
    input.skip = index_add(k, p->skip, 1, f->misses);
  } else {
    for (int back = 1; back <= from->rank && back <= t->rank; back++)
      input.at[from->rank - back] = p->at[t->rank - back];
    if (t->kind == NODE_OVERLAY)
      input.skip = index_add(k, index_affine(k, 1, 1, p->skip), -1, f->misses);
  }
  for (int axis = 0; axis < from->rank; axis++)
    if (shape_of(l, from)[axis] == 1)
      input.at[axis] = ZERO_INDEX;
  /* What others read too is computed once, for all of them. */
  if (l->states[input.term].consumer == SEVERAL_TERMS || l->states[input.term].is_member)
    input.skip = ZERO_INDEX;
  return input;
}

/* ---- The walk ---- */

static int finish(lowering *l, const frame *f) {
  kernel *k = l->kernel;
  const term *t = term_at(l, f->place.term);
  const int *in = f->inputs;
  switch (t->kind) {
  case NODE_OP:
    if (t->op == OP_cast)
      return compose_cast(k, in[0], t->dtype);
    return compose_op(k, t->op, in[0], f->done > 1 ? in[1] : NO_VALUE,
                      f->done > 2 ? in[2] : NO_VALUE);
  case NODE_OVERLAY:
    if (f->misses == ZERO_INDEX)
      return in[0];
    return compose_op(k, OP_where, compose_position(k, f->misses, AFC_BOOL), in[1], in[0]);
  case NODE_TAKE: return in[1];
  case NODE_REDUCE: return finish_reduction(l, f);
  default: return in[0];
  }
}

static bool is_loaded(const lowering *l, const place *p) {
  const term_state *state = &l->states[p->term];
  bool is_own_element = memcmp(p->at, l->output.at, sizeof p->at) == 0;
  return state->is_stored && !(state->is_member && (is_own_element || !state->cut));
}

/* The value of a place that needs no inputs, or NO_VALUE. */
static int known_value(lowering *l, const place *p) {
  const term *t = term_at(l, p->term);
  term_state *state = &l->states[p->term];
  for (int at = l->last_visits[p->term]; at; at = l->visits.at[at - 1].earlier)
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): `at` is 0 until there are visits */
    if (memcmp(&l->visits.at[at - 1].place, p, sizeof *p) == 0)
      return l->visits.at[at - 1].value;
  if (t->kind == NODE_BUFFER || t->kind == NODE_WINDOW)
    return load(l, p);
  if (is_loaded(l, p)) {
    state->is_wanted = !state->is_planned;
    return load(l, p);
  }
  if (t->kind == NODE_CONSTANT) {
    int bits = literal_binding(l->formula, p->term);
    return kernel_add(l->kernel, value_of_kind(VALUE_LITERAL, t->dtype, bits), NULL);
  }
  if (t->kind == NODE_POSITION)
    return compose_position(l->kernel, position_in(l, t, p->at), t->dtype);
  if (t->kind == NODE_REDUCE && reduced_count(l, t) > MAX_UNROLLED && !accept_reduction(l, p)) {
    cut_reduction(l->formula, l->states, p->term);
    return load(l, p);
  }
  return NO_VALUE;
}

static afc_status value_at(lowering *l, place p, int *result) {
  l->frames.count = 0;
  while (!l->kernel->overflowed) {
    int found = known_value(l, &p);
    if (found == NO_VALUE)
      TRY(vector_push(&l->frames, (frame){.place = p}));
    while (found != NO_VALUE && l->frames.count) {
      frame *top = &l->frames.at[l->frames.count - 1];
      top->inputs[top->done++] = found;
      found = NO_VALUE;
      if (top->done < inputs_needed(l, term_at(l, top->place.term)))
        break;
      found = finish(l, top);
      TRY(vector_push(&l->visits, (visit){top->place, found, l->last_visits[top->place.term]}));
      l->last_visits[top->place.term] = (int)l->visits.count;
      l->kernel->overflowed |= l->visits.count > MAX_VISITS;
      l->frames.count--;
    }
    *result = found;
    if (!l->frames.count)
      break;
    p = next_input(l, &l->frames.at[l->frames.count - 1]);
  }
  return AFC_OK;
}

static afc_status lower_member(lowering *l, int member) {
  const term *t = term_at(l, member);
  int array = t->kind == NODE_WRITE ? t->inputs[1] : member, element = NO_VALUE;
  place p = l->output;
  p.term = t->kind == NODE_WRITE ? t->inputs[0] : member;
  TRY(value_at(l, p, &element));
  array_view stored = array_of(l, array);
  if (!l->kernel->overflowed)
    compose_store(l->kernel, &stored, offset_in(l, term_at(l, array), p.at), element);
  return AFC_OK;
}

afc_status lower(kernel *k, const formula *f, term_state *states, const int *members, int count) {
  lowering l = {k, f, states, .last_visits = calloc(f->terms.count, sizeof(int))};
  if (!l.last_visits)
    return fail_out_of_memory();
  kernel_reset(k);
  const term *first = term_at(&l, members[0]);
  for (int axis = 0; axis < first->rank; axis++)
    l.output.at[axis] = index_new_axis(k, shape_of(&l, first)[axis], false);
  afc_status status = AFC_OK;
  for (int i = 0; i < count; i++)
    states[members[i]].is_member = true;
  for (int i = 0; i < count && status == AFC_OK; i++)
    status = lower_member(&l, members[i]);
  for (int i = 0; i < count; i++)
    states[members[i]].is_member = false;
  if (!k->overflowed)
    kernel_prune(k);
  free(l.last_visits);
  free(l.visits.at);
  free(l.frames.at);
  return status;
}
