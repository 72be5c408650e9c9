/* Each index is a sum of functions of one axis, which are straight lines between the places where
 * guards change. So each axis is halved until, on each piece, every load that is used there lies a
 * fixed distance from the point. A load with several distances becomes a choice between taps: next
 * to a mirror, the left neighbour is the right one. */
#include "jit/schedule/taps.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"
#include "kernel/compose.h"
#include "kernel/guards.h"
#include "kernel/index.h"

enum { MAX_PIECES = 2 * MAX_TAP_REACH + 1, MAX_HALVINGS = 2048 };

/* An index along a range of one axis: it has these bounds, and may be a straight line. */
typedef struct line {
  bool is_straight;
  int64_t first, slope, low, high;
} line;

/* From `start` along an axis, a load is `offset` from the point. */
typedef struct piece {
  int64_t start;
  int offset;
} piece;

typedef struct value_notes {
  line line;
  bool is_used;
  int rewritten;
  /* Of a load, along each axis. */
  int64_t origin[GRID_AXES]; /* its coordinate, less the axis's own terms of its index */
  int piece_counts[GRID_AXES];
  piece pieces[GRID_AXES][MAX_PIECES];
} value_notes;

typedef struct search {
  const kernel *kernel;
  stencil *stencil;
  int64_t strides[GRID_AXES];
  bool is_far[MAX_FIELDS];
  int halvings;
  value_notes notes[];
} search;

/* ---- Indices along a range ---- */

static line straight(int64_t first, int64_t slope, int64_t length) {
  int64_t last = first + slope * (length - 1);
  return (line){true, first, length > 1 ? slope : 0, min64(first, last), max64(first, last)};
}

static line bounded(int64_t low, int64_t high) { return (line){low == high, low, 0, low, high}; }

/* Of the terms that vary along these axes. */
static line sum_of_terms(const search *t, int index, axis_set axes, int64_t length) {
  linear terms = linear_of(t->kernel, index);
  int64_t first = 0, slope = 0, below = 0, above = 0;
  for (const addend *a = terms.addends; a < terms.addends + terms.count; a++) {
    line atom = t->notes[a->atom].line;
    if (!(t->kernel->values[a->atom].axes & axes))
      continue;
    first += atom.is_straight ? a->scale * atom.first : 0;
    slope += atom.is_straight ? a->scale * atom.slope : 0;
    below += atom.is_straight ? 0 : min64(a->scale * atom.low, a->scale * atom.high);
    above += atom.is_straight ? 0 : max64(a->scale * atom.low, a->scale * atom.high);
  }
  line sum = straight(first, slope, length);
  return below == above ? sum : bounded(sum.low + below, sum.high + above);
}

/* `a` is its operand. */
static line line_of_guard(const value *v, line a, int64_t length) {
  switch (v->kind) {
  case VALUE_QUOTIENT:
    return a.is_straight && a.slope % v->divisor == 0
               ? straight(a.first / v->divisor, a.slope / v->divisor, length)
               : bounded(a.low / v->divisor, a.high / v->divisor);
  case VALUE_REMAINDER:
    return a.is_straight && a.low / v->divisor == a.high / v->divisor
               ? straight(a.first % v->divisor, a.slope, length)
               : bounded(v->low, v->high);
  case VALUE_CLAMP:
    return a.low >= 0 && a.high <= v->limit
               ? a
               : bounded(clamp64(a.low, 0, v->limit), clamp64(a.high, 0, v->limit));
  case VALUE_ABS:
    return a.low >= 0                     ? a
           : a.is_straight && a.high <= 0 ? straight(-a.first, -a.slope, length)
                                          : bounded(v->low, v->high);
  default: return bounded(a.low > 0 || a.high < 0, a.low || a.high);
  }
}

static void find_lines(search *t, int axis, int64_t start, int64_t length) {
  FOR_VALUES (v, t->kernel) {
    line *own = &t->notes[id_of(t->kernel, v)].line;
    if (!is_index(v) || !(v->axes & axis_bit(axis))) {
      *own = bounded(v->low, v->high);
    } else if (v->kind == VALUE_AXIS) {
      *own = straight(start, 1, length);
    } else if (v->kind == VALUE_SUM) {
      line terms = sum_of_terms(t, id_of(t->kernel, v), all_axes(t->kernel), length);
      *own = (line){terms.is_straight, terms.first + v->offset, terms.slope, terms.low + v->offset,
                    terms.high + v->offset};
    } else {
      *own = line_of_guard(v, t->notes[v->operands[0]].line, length);
    }
  }
}

/* Where an overlay's guard is known, one of its two sides goes unused. */
static void find_used(search *t) {
  const kernel *k = t->kernel;
  FOR_VALUES (v, k)
    t->notes[id_of(k, v)].is_used = v->kind == VALUE_STORE;
  for (const value *v = k->values + k->value_count - 1; v > k->values; v--) {
    int unused = -1;
    if (v->kind == VALUE_OP && v->op == OP_where && is_overlay_guard(&k->values[v->operands[0]])) {
      line guard = t->notes[k->values[v->operands[0]].operands[0]].line;
      unused = guard.low != guard.high ? -1 : guard.low ? 2 : 1;
    }
    FOR_INPUTS (input, k, v)
      t->notes[input].is_used |= t->notes[id_of(k, v)].is_used && which != unused;
  }
}

/* ---- Loads along an axis ---- */

#define FOR_FIELD_LOADS(v, t)                     \
  FOR_VALUES_OF_KIND (v, (t)->kernel, VALUE_LOAD) \
    if (field_number((t)->stencil, v) >= 0 && !(t)->is_far[field_number((t)->stencil, v)])

static line terms_along(const search *t, const value *load, int axis, int64_t length) {
  return sum_of_terms(t, load->operands[0], axis_bit(t->stencil->axes[axis]), length);
}

static bool is_separable(const search *t, const value *load) {
  linear terms = linear_of(t->kernel, load->operands[0]);
  for (const addend *a = terms.addends; a < terms.addends + terms.count; a++)
    if (__builtin_popcountll(t->kernel->values[a->atom].axes) != 1)
      return false;
  return true;
}

/* The index at the first point gives a load's coordinates there. */
static void find_origins(search *t) {
  const stencil *s = t->stencil;
  FOR_FIELD_LOADS (v, t)
    t->is_far[field_number(s, v)] = !is_separable(t, v);
  for (int axis = 0; axis < GRID_AXES; axis++) {
    if (s->axes[axis] == NO_LOOP_AXIS)
      continue;
    find_lines(t, s->axes[axis], 0, 1);
    FOR_FIELD_LOADS (v, t)
      t->notes[id_of(t->kernel, v)].origin[axis] = terms_along(t, v, axis, 1).first;
  }
  FOR_FIELD_LOADS (v, t) {
    int64_t *origin = t->notes[id_of(t->kernel, v)].origin;
    int64_t index =
        linear_of(t->kernel, v->operands[0]).offset + origin[PLANE] + origin[ROW] + origin[COLUMN];
    for (int axis = 0; axis < GRID_AXES; axis++)
      origin[axis] = index / t->strides[axis] % s->extents[axis] * t->strides[axis] - origin[axis];
  }
}

/* Gives false if the load is no tap there. */
static bool add_piece(search *t, const value *load, int axis, int64_t start, int64_t length) {
  value_notes *own = &t->notes[id_of(t->kernel, load)];
  int64_t extent = t->stencil->extents[axis], stride = t->strides[axis];
  int64_t place = own->origin[axis] + terms_along(t, load, axis, length).first;
  int64_t offset = floor_mod(place / stride - start + extent / 2, extent) - extent / 2;
  if (place % stride || place < 0 || place / stride + length > extent ||
      abs64(offset) > MAX_TAP_REACH)
    return false;
  t->stencil->wraps[axis] |= place / stride != start + offset;
  int *count = &own->piece_counts[axis];
  if (*count && own->pieces[axis][*count - 1].offset == offset)
    return true;
  if (*count == MAX_PIECES)
    return false;
  own->pieces[axis][(*count)++] = (piece){start, (int)offset};
  return true;
}

static bool follows_the_point(const search *t, int axis, int64_t length) {
  FOR_FIELD_LOADS (v, t) {
    line terms = terms_along(t, v, axis, length);
    if (t->notes[id_of(t->kernel, v)].is_used && length > 1 &&
        (!terms.is_straight || terms.slope != t->strides[axis]))
      return false;
  }
  return true;
}

/* Goes along the axis in ranges that it halves until they suit, and doubles afterwards. */
static void find_pieces(search *t, int axis) {
  int64_t extent = t->stencil->extents[axis], length = extent;
  for (int64_t start = 0; start < extent && t->halvings < MAX_HALVINGS;) {
    find_lines(t, t->stencil->axes[axis], start, length);
    find_used(t);
    if (!follows_the_point(t, axis, length)) {
      length /= 2;
      t->halvings++;
      continue;
    }
    FOR_FIELD_LOADS (v, t)
      if (t->notes[id_of(t->kernel, v)].is_used)
        t->is_far[field_number(t->stencil, v)] = !add_piece(t, v, axis, start, length);
    start += length;
    length = min64(2 * length, extent - start);
  }
}

/* ---- The step, with taps ---- */

static void note_tap(stencil *s, field *f, const int *offsets) {
  bool is_first_aside = !f->reach[ROW] && !f->reach[COLUMN];
  for (int axis = 0; axis < GRID_AXES; axis++) {
    f->reach[axis] = (int)max64(f->reach[axis], abs64(offsets[axis]));
    s->reach[axis] = (int)max64(s->reach[axis], f->reach[axis]);
  }
  f->oldest_plane = (int)min64(f->oldest_plane, offsets[PLANE]);
  f->has_corners |= offsets[ROW] && offsets[COLUMN];
  if (!offsets[ROW] && !offsets[COLUMN])
    return;
  if (is_first_aside || offsets[PLANE] < f->first_side_plane)
    f->first_side_plane = offsets[PLANE];
  if (is_first_aside || offsets[PLANE] > f->last_side_plane)
    f->last_side_plane = offsets[PLANE];
}

static int choose(kernel *k, int condition, int a, int b) {
  return a == b ? a : compose_op(k, OP_where, condition, a, b);
}

/* The offsets are set for the axes before this one. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each axis */
static int choose_tap(search *t, kernel *k, const value *load, int axis, int *offsets) {
  stencil *s = t->stencil;
  const value_notes *own = &t->notes[id_of(t->kernel, load)];
  if (axis == GRID_AXES) {
    int64_t distance = 0;
    for (int i = 0; i < GRID_AXES; i++)
      distance += offsets[i] * t->strides[i];
    value tap = *load;
    tap.operands[0] =
        index_affine(k, distance, 1, t->notes[largest_store(t->kernel)->operands[0]].rewritten);
    tap.operands[1] = NO_VALUE;
    note_tap(s, &s->fields[field_number(s, load)], offsets);
    return kernel_add(k, tap, NULL);
  }
  offsets[axis] = own->pieces[axis][0].offset;
  int chosen = choose_tap(t, k, load, axis + 1, offsets);
  for (const piece *p = own->pieces[axis] + 1; p < own->pieces[axis] + own->piece_counts[axis];
       p++) {
    int counter = kernel_add(k, value_of_kind(VALUE_AXIS, AFC_I64, s->axes[axis]), NULL);
    int has_begun = index_clamp(k, index_affine(k, 1 - p->start, 1, counter), 1);
    offsets[axis] = p->offset;
    int tap = choose_tap(t, k, load, axis + 1, offsets);
    chosen = choose(k, compose_position(k, has_begun, AFC_BOOL), tap, chosen);
  }
  return chosen;
}

static int rewrite_value(search *t, kernel *k, const value *old) {
  if (old->kind == VALUE_LOAD && field_number(t->stencil, old) >= 0)
    return choose_tap(t, k, old, PLANE, (int[GRID_AXES]){0});
  value v = *old;
  addend addends[COUNT_OF(((linear *)0)->addends) + MAX_MAPPED];
  FOR_INPUTS (input, t->kernel, old)
    if (v.addend_count)
      addends[which] =
          (addend){t->kernel->addends[v.first_addend + which].scale, t->notes[input].rewritten};
    else
      v.operands[which] = t->notes[input].rewritten;
  if (v.kind == VALUE_OP && v.op == OP_where && v.operands[1] == v.operands[2])
    return v.operands[1];
  return kernel_add(k, v, addends);
}

/* The indices go first, which keeps the terms of each sum in order. */
static kernel *rewrite(search *t, kernel_builder *builder) {
  const kernel *old = t->kernel;
  kernel *k = kernel_begin(builder, old->parameters);
  for (int axis = 0; axis < old->axis_count; axis++)
    index_new_axis(k, axis_extent(old, axis), false);
  k->arrays = old->arrays;
  k->array_count = old->array_count;
  for (int takes_elements = 0; takes_elements < 2; takes_elements++)
    FOR_VALUES (v, old) {
      if (is_index(v) != takes_elements && !k->overflowed)
        t->notes[id_of(old, v)].rewritten = rewrite_value(t, k, v);
    }
  if (k->overflowed)
    return NULL;
  kernel_prune(k);
  return k;
}

/* A coefficient is then loaded as any other array is. Gives false if a carried array is far. */
static bool drop_far_fields(search *t) {
  stencil *s = t->stencil;
  int kept = 0;
  FOR_FIELDS (f, s) {
    if (t->is_far[f - s->fields] && f->output != NO_ARRAY)
      return false;
    if (!t->is_far[f - s->fields])
      s->fields[kept++] = *f;
  }
  s->field_count = kept;
  return true;
}

afc_status write_with_taps(const kernel *step, stencil *s, kernel_builder *builder,
                           const kernel **tapped) {
  search *t = calloc(1, sizeof *t + (size_t)step->value_count * sizeof(value_notes));
  if (!t)
    return fail_out_of_memory();
  *t = (search){step, s, .strides = {s->extents[ROW] * s->extents[COLUMN], s->extents[COLUMN], 1}};
  find_origins(t);
  for (int axis = 0; axis < GRID_AXES; axis++)
    if (s->axes[axis] != NO_LOOP_AXIS)
      find_pieces(t, axis);
  if (t->halvings < MAX_HALVINGS && drop_far_fields(t))
    *tapped = rewrite(t, builder);
  free(t);
  return AFC_OK;
}
