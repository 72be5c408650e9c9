#include "kernel/guards.h"

#include <string.h>

#include "core/integers.h"

enum {
  MAX_WRAPS = 2,    /* an index that wraps more often is a tile, whose split points are of no use */
  MAX_NESTING = 8,  /* of guards under guards */
  WINDOW_SHARE = 4, /* other axes may move a guard by this fraction of the axis */
};

static void add_split_point(split_points *s, int64_t at) {
  if (at <= 0 || at >= s->at[s->count - 1] || s->count == MAX_SPLIT_POINTS)
    return;
  int place = 1;
  while (s->at[place] < at)
    place++;
  if (s->at[place] == at)
    return;
  memmove(&s->at[place + 1], &s->at[place], (size_t)(s->count++ - place) * sizeof *s->at);
  s->at[place] = at;
}

/* Adds the places where the index passes from under `bound` to at least that, or back. */
static void add_crossings(const kernel *k, int index, int64_t bound, int axis, split_points *s) {
  const value *v = &k->values[index];
  int64_t scale = index_scale(k, index, axis), reach = scale * (k->extents[axis] - 1);
  int64_t at_start[] = {v->low - min64(reach, 0), v->high - max64(reach, 0)};
  if (!scale || !index_is_affine(k, index, axis_bit(axis)) || bound <= v->low || bound > v->high ||
      at_start[1] - at_start[0] > abs64(reach) / WINDOW_SHARE)
    return;
  s->are_exact &= at_start[0] == at_start[1];
  for (int i = 0; i < COUNT_OF(at_start); i++)
    add_split_point(s, scale > 0 ? ceil_div(bound - at_start[i], scale)
                                 : floor_div(at_start[i] - bound, -scale) + 1);
}

static void add_guard(const kernel *k, const value *v, int axis, split_points *s) {
  const value *index = &k->values[v->operands[0]];
  if (v->kind == VALUE_QUOTIENT || v->kind == VALUE_REMAINDER) {
    int64_t period = v->divisor / gcd64(index_scale(k, v->operands[0], axis), v->divisor);
    if (period < k->extents[axis] && k->extents[axis] % period == 0)
      return; /* it goes when the axis is split */
    int64_t first = index->low / v->divisor, last = index->high / v->divisor;
    for (int64_t wrap = first + 1; last - first <= MAX_WRAPS && wrap <= last; wrap++)
      add_crossings(k, v->operands[0], wrap * v->divisor, axis, s);
    return;
  }
  add_crossings(k, v->operands[0], 0, axis, s);
  if (v->kind != VALUE_ABS)
    add_crossings(k, v->operands[0], v->kind == VALUE_CLAMP ? v->limit + 1 : 1, axis, s);
}

static bool is_guard(const value *v) {
  return v->kind == VALUE_QUOTIENT || v->kind == VALUE_REMAINDER || v->kind == VALUE_ABS ||
         v->kind == VALUE_NONZERO || (v->kind == VALUE_CLAMP && v->operands[1] == NO_VALUE) ||
         is_overlay_guard(v);
}

void find_split_points(const kernel *k, int axis, split_points *found) {
  found->count = 2;
  found->are_exact = true;
  found->at[0] = 0;
  found->at[1] = k->extents[axis];
  FOR_VALUES (v, k) {
    if (is_guard(v) && v->axes & axis_bit(axis) && is_fixed_axis(k, axis))
      add_guard(k, v, axis, found);
  }
}

/* Narrows the box to the longest interval between split points, if that leaves most of the axis. */
static bool take_longest_interval(const kernel *k, int axis, box *b) {
  split_points s;
  find_split_points(k, axis, &s);
  for (int i = 1; i < s.count && s.count > 2; i++)
    if (s.at[i] - s.at[i - 1] > max64(k->extents[axis] / 2, 1)) {
      b->start[axis] = s.at[i - 1];
      b->length[axis] = s.at[i] - s.at[i - 1];
      return true;
    }
  return false;
}

bool narrow_to_interior(rewriter *w, axis_set axes, box *interior) {
  const kernel *whole = w->pinned = w->kernel;
  *interior = whole_box(whole);
  if (w->overflowed)
    return false;
  for (int depth = 0; depth < MAX_NESTING && !w->overflowed; depth++) {
    box inner = whole_box(w->kernel);
    bool narrows = false;
    for (int axis = 0; axis < whole->axis_count; axis++) {
      narrows |= axes & axis_bit(axis) && take_longest_interval(w->kernel, axis, &inner);
      interior->start[axis] += inner.start[axis];
      interior->length[axis] = inner.length[axis];
    }
    if (!narrows)
      break;
    axes_narrow(w, &inner);
  }
  int64_t points = kernel_points(whole, all_axes(whole));
  if (w->kernel != whole && !w->overflowed && w->kernel->axis_count == whole->axis_count &&
      kernel_points(w->kernel, all_axes(whole)) >= points - points / 4)
    return true;
  rewriter_begin(w, whole);
  *interior = whole_box(whole);
  return false;
}
