/* Moves a kernel's guards out of its interior, into a boundary of few points. A target runs the
 * boundary in one of two ways, and the function for the other way does nothing. */
#include "core/integers.h"
#include "jit/schedule/schedule.h"
#include "kernel/guards.h"

static bool is_worth_dividing(const target_costs *costs, const rewriter *w, const schedule *s) {
  const kernel *k = w->kernel;
  return !w->overflowed && !s->options.scalar_access && has_fixed_extents(k) &&
         kernel_points(k, all_axes(k)) >= costs->min_boundary_points;
}

/* The box and the boundary should share no sector, unless that costs a short row too much. */
static void align_box(const target_costs *costs, const kernel *k, int axis, box *b) {
  int64_t unit = costs->sector_bytes / dtype_bytes(largest_store(k)->dtype);
  while (unit > 1 && 8 * unit > b->length[axis])
    unit /= 2;
  int64_t start = round_up(b->start[axis], unit);
  b->length[axis] = (b->start[axis] + b->length[axis] - start) / unit * unit;
  b->start[axis] = start;
}

/* Whether the rows of the result start on half a vector at least, so that an aligned box helps. */
static bool has_aligned_rows(const kernel *k, int inner) {
  const value *store = largest_store(k);
  return access_step_alignment(k, store, &(space){1, {inner}}, MAX_ALIGNMENT) >= MAX_ALIGNMENT / 2;
}

/* The points to take off each end of the axis, so that no vector of a load passes its buffer. */
typedef struct margins {
  int64_t before, after;
} margins;

static margins margins_along(const kernel *k, int axis) {
  margins most = {0, 0};
  FOR_VALUES (v, k) {
    if (!is_plain_load(k, v) || k->arrays[v->array].first == k->arrays[v->array].end)
      continue;
    const value *index = &k->values[v->operands[0]];
    index_range range = whole_vector_range(k, v);
    int64_t scale = index_scale(k, v->operands[0], axis);
    int64_t below = ceil_div(range.low - index->low, abs64(scale));
    int64_t above = ceil_div(index->high - range.high, abs64(scale));
    most.before = max64(most.before, scale > 0 ? below : above);
    most.after = max64(most.after, scale > 0 ? above : below);
  }
  return most;
}

/* `k` covers the box. The margins come off the axis that loses the least share, if that is small.
 */
static void leave_margins(const kernel *k, box *b) {
  int best = NO_LOOP_AXIS;
  double least = 1.0 / 16;
  for (int axis = 0; axis < k->axis_count; axis++) {
    margins m = margins_along(k, axis);
    double share = (double)(m.before + m.after) / (double)k->extents[axis];
    best = share < least ? axis : best;
    least = share < least ? share : least;
  }
  if (best == NO_LOOP_AXIS)
    return;
  margins m = margins_along(k, best);
  b->start[best] += m.before;
  b->length[best] -= m.before + m.after;
}

void split_off_boundary(rewriter *w, const target_costs *costs, schedule *s) {
  if (!costs->has_boundary_blocks || !is_worth_dividing(costs, w, s))
    return;
  const kernel *whole = w->kernel;
  int inner = s->inner_axis;
  narrow_to_interior(w, all_axes(whole), &s->box);
  /* Results with gaps between them are stored one by one, and gain nothing from a trimmed box. */
  patch_shape patch =
      leaves_gaps(whole, inner) ? (patch_shape){0} : shape_of_patches(costs, w->kernel, s);
  if (patch.columns * patch.rows > 1)
    leave_margins(w->kernel, &s->box);
  if (s->box.length[inner] < whole->extents[inner] &&
      (!patch.columns || has_aligned_rows(whole, inner)))
    align_box(costs, whole, inner, &s->box);
  /* The ends that patches leave go to the boundary too. */
  if (patch.columns)
    s->box.length[inner] -= s->box.length[inner] % patch.columns;
  if (patch.rows > 1)
    s->box.length[patch.cross_axis] -= s->box.length[patch.cross_axis] % patch.rows;
  rewriter_begin(w, whole);
  if (!memcmp(s->box.length, whole->extents, sizeof whole->extents))
    return;
  s->boundary = *whole;
  axes_narrow(w, &s->box);
  arrange(w, largest_store(w->kernel), NULL, s);
}

void split_off_tile_boundary(rewriter *w, const target_costs *costs, schedule *s) {
  if (costs->has_boundary_blocks || !is_worth_dividing(costs, w, s))
    return;
  const kernel *whole = w->kernel;
  if (narrow_to_interior(w, axis_bit(s->inner_axis) | axis_bit(s->cross_axis), &s->box))
    s->boundary = *whole;
}

/* A clamp or a wrap along any other axis than that of the lanes is worked out once for them all. */
static axis_set guarded_axes(const kernel *k, int lane_axis) {
  axis_set axes = axis_bit(lane_axis);
  FOR_VALUES (v, k)
    axes |= is_overlay_guard(v) ? v->axes : 0;
  return axes;
}

/* Whether the lanes' only guards are wraps of a few short rows of whole vectors. Copying those in
 * order costs less than a boundary, which would leave the other lanes unaligned and with a tail. */
static bool wraps_short_rows(const kernel *k, int lane_axis) {
  enum { MAX_COPIED = 512, VECTOR_LANES = 16 };
  int64_t copied = 0;
  FOR_VALUES (v, k) {
    if (find_wrap(k, v, lane_axis) && dtype_bytes(v->dtype) >= 4)
      copied += k->extents[lane_axis];
    else if (is_overlay_guard(v) ||
             (is_access(v) && !index_is_affine(k, v->operands[0], axis_bit(lane_axis))))
      return false;
  }
  return copied && copied <= MAX_COPIED && k->extents[lane_axis] % VECTOR_LANES == 0;
}

void split_off_interior(rewriter *w, const target_costs *costs, schedule *s) {
  if (costs->has_boundary_blocks || !is_worth_dividing(costs, w, s) ||
      wraps_short_rows(w->kernel, s->inner_axis))
    return;
  const kernel *whole = w->kernel;
  if (narrow_to_interior(w, guarded_axes(whole, s->inner_axis), &s->box) &&
      count_of_kind(w->kernel, VALUE_REDUCE) == count_of_kind(whole, VALUE_REDUCE))
    s->interior = *w->kernel;
  rewriter_begin(w, whole);
}
