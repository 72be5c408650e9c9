/* The schedules of kernels with no reduction. */
#include "core/integers.h"
#include "jit/schedule/schedule.h"
#include "kernel/compose.h"

/* Whether it is too small for a boundary, and skips elements, as a red-black sweep does. Runs of
 * elements gain nothing then, and a point a thread serves every size and alignment. */
static bool is_small_and_strided(const target_costs *costs, const kernel *k, const schedule *s) {
  if (!costs->patch_overlap ||
      kernel_points(k, all_axes(k)) >= costs->min_boundary_points / count_of_kind(k, VALUE_STORE))
    return false;
  FOR_VALUES (v, k)
    if (is_access(v) && v->axes == all_axes(k) && access_stride(k, v, s->inner_axis) > 1 &&
        access_inner_axis(k, v) == s->inner_axis)
      return true;
  return false;
}

/* Whether an update's patches have come out as single elements with gaps between them. The kernel
 * of the small sizes does the same. */
static bool updates_lone_elements(const kernel *k, const schedule *s) {
  return !s->may_repeat && count_of_kind(k, VALUE_STORE) == 1 &&
         access_stride(k, largest_store(k), s->inner_axis) > 1;
}

/* ---- Transposed loads ---- */

/* The long axis along which a load runs, if the kernel's inner axis takes it across rows. */
static int cross_axis_of(const target_costs *costs, const kernel *k, const value *load, int inner) {
  int cross = NO_LOOP_AXIS;
  int64_t least = costs->max_tile_stride + 1;
  for (int axis = 0; axis < k->axis_count; axis++) {
    int64_t stride = access_stride(k, load, axis);
    if (stride != 0 && stride < least && k->extents[axis] >= costs->min_tile_cross) {
      least = stride;
      cross = axis;
    }
  }
  return access_stride(k, load, inner) > costs->max_tile_stride ? cross : NO_LOOP_AXIS;
}

/* The two axes of a plain transposed load. Split, they would cut its tiles at odd places. */
static axis_set transposed_axes(const target_costs *costs, const kernel *k) {
  int inner = access_inner_axis(k, largest_store(k));
  if (extent_of(k, inner) < costs->min_tile_inner)
    return 0;
  FOR_VALUES (v, k) {
    int cross = is_strided_load(k, v) ? cross_axis_of(costs, k, v, inner) : NO_LOOP_AXIS;
    if (cross != NO_LOOP_AXIS)
      return axis_bit(inner) | axis_bit(cross);
  }
  return 0;
}

/* Chooses the axes of the tiles, by the first load that is transposed. */
static bool find_transposed_loads(const target_costs *costs, const kernel *k, schedule *s) {
  int inner = s->inner_axis;
  if (k->axis_count > 2 && k->extents[inner] <= MAX_UNROLLED)
    inner--;
  if (k->axis_count < 2 || k->extents[inner] < costs->min_tile_inner || s->options.scalar_access)
    return false;
  s->inner_axis = inner;
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD)
    if ((s->cross_axis = cross_axis_of(costs, k, v, inner)) != NO_LOOP_AXIS)
      return true;
  return false;
}

static void stage_transposed_loads(const target_costs *costs, const kernel *k, schedule *s) {
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD)
    if (cross_axis_of(costs, k, v, s->inner_axis) == s->cross_axis &&
        s->staged_bytes + dtype_bytes(v->dtype) <= costs->max_transposed_bytes)
      add_staged(v, id_of(k, v), s);
}

/* Where several transposed loads feed one value, as in a stencil, that value is less to stage. */
static void stage_results_if_smaller(const target_costs *costs, const kernel *k, schedule *s) {
  value_set transposed = s->staged, straight = {0}; /* what comes from each kind of load */
  schedule results = *s;
  results.staged = (value_set){0};
  results.staged_bytes = 0;
  FOR_VALUES (v, k) {
    int id = id_of(k, v);
    bool is_straight =
        v->kind == VALUE_STORE || (v->kind == VALUE_LOAD && !set_has(&transposed, id) &&
                                   access_stride(k, v, s->cross_axis) > costs->max_tile_stride);
    FOR_INPUTS (input, k, v) {
      is_straight |= set_has(&straight, input);
      if (set_has(&transposed, input))
        set_add(&transposed, id);
    }
    if (is_straight)
      set_add(&straight, id);
    FOR_INPUTS (input, k, v)
      if (is_straight && set_has(&transposed, input) && !set_has(&straight, input))
        add_staged(&k->values[input], input, &results);
  }
  if (results.staged_bytes > 0 && results.staged_bytes < s->staged_bytes)
    *s = results;
}

/* Gives false, with the kernel as it was, if no load is transposed or the tiles do not fit. */
static bool schedule_transposed(rewriter *w, const target *t, schedule *s) {
  const kernel *whole = w->kernel;
  s->kind = SCHEDULE_TRANSPOSED;
  if (!find_transposed_loads(&t->costs, whole, s))
    return false;
  split_off_tile_boundary(w, &t->costs, s);
  stage_transposed_loads(&t->costs, w->kernel, s);
  stage_results_if_smaller(&t->costs, w->kernel, s);
  bool fits = t->fit(t, w->kernel, s);
  w->kernel = fits ? w->kernel : whole;
  return fits;
}

/* ---- Rows that share loads ---- */

enum { MAX_ROWS_APART = 8 };

static bool varies_along(const value *v, int axis) { return v->axes & axis_bit(axis); }

/* Whether the two read one array in different rows. Slices of a window are arrays of their own, and
 * show only by their equal steps through rows that are longer than the result's. */
static bool are_neighbours(const kernel *k, const schedule *s, const value *a, const value *b,
                           int row_axis) {
  int64_t distance;
  bool in_step = index_distance(k, a->operands[0], b->operands[0], &distance);
  if (a->array != b->array)
    return in_step && !access_is_contiguous(k, a, &s->outputs) && is_full_load(k, a) &&
           k->arrays[a->array].buffer != k->arrays[b->array].buffer;
  int64_t pitch = access_stride(k, a, row_axis);
  if (!in_step)
    return a->axes == b->axes && !index_is_gathered(k, a->operands[0]);
  return 2 * abs64(distance) > pitch && abs64(distance) / MAX_ROWS_APART <= pitch;
}

static bool has_neighbour(const kernel *k, const schedule *s, const value *load, int row_axis) {
  for (const value *other = k->values; other < load; other++)
    if (other->kind == VALUE_LOAD && are_neighbours(k, s, load, other, row_axis))
      return true;
  return false;
}

/* Finds the axis along which one thread should take several rows. */
static bool find_shared_rows(const target_costs *costs, const kernel *k, schedule *s) {
  enum { STRIDED_LOAD_WORK = 8, LOAD_WORK = 6 };
  int inner = s->inner_axis, shared_work = 0;
  if (!costs->max_blocked_rows || s->options.scalar_access || s->outputs.rank < 2 ||
      k->extents[inner] < costs->min_blocked_length ||
      space_points(k, &s->outputs) < costs->min_blocked_points)
    return false;
  int rows = s->cross_axis = s->outputs.axes[s->outputs.rank - 2];
  FOR_VALUES (v, k) {
    bool is_load = v->kind == VALUE_LOAD, is_strided = is_load && access_stride(k, v, inner) > 1;
    if (is_strided && k->extents[access_inner_axis(k, v)] <= costs->max_blocked_rows) {
      s->cross_axis = access_inner_axis(k, v); /* interleaved channels: take them all */
      return true;
    }
    if (varies_along(v, inner) && !varies_along(v, rows))
      shared_work += is_strided ? STRIDED_LOAD_WORK : is_load ? LOAD_WORK : arithmetic_cost(v);
    s->is_stencil |=
        is_load && varies_along(v, rows) && varies_along(v, inner) && has_neighbour(k, s, v, rows);
  }
  return (s->is_stencil || shared_work >= costs->min_shared_work) &&
         k->extents[rows] >= costs->max_blocked_rows;
}

bool schedule_elementwise(rewriter *w, const target *t, schedule *s) {
  const target_costs *costs = &t->costs;
  axes_split(w, all_axes(w->kernel) & ~transposed_axes(costs, w->kernel));
  arrange(w, largest_store(w->kernel), NULL, s);
  bool is_strided = is_small_and_strided(costs, w->kernel, s);
  unroll_short_axes(w, costs);
  if (!s->options.scalar_access)
    unroll_interleaved_axes(w, costs);
  find_spaces(w->kernel, s);
  split_off_boundary(w, costs, s);
  restore_rows(w, costs, s);
  const kernel *k = w->kernel;
  schedule plain = *s;
  if (!shape_of_patches(costs, k, s).is_transposed && schedule_transposed(w, t, s))
    return true;
  plain.options.scalar_access |= is_strided;
  *s = plain;
  s->kind = SCHEDULE_PATCHES;
  if (unroll_patches(w, costs, s)) {
    if (updates_lone_elements(w->kernel, s)) {
      s->kind = SCHEDULE_ELEMENTWISE;
      s->options.scalar_access = true;
    }
    return t->fit(t, w->kernel, s);
  }
  s->kind = SCHEDULE_BLOCKED;
  if (find_shared_rows(costs, k, s) && t->fit(t, k, s))
    return true;
  *s = plain;
  s->kind = SCHEDULE_ELEMENTWISE;
  s->inner_axis = lane_axis_of(costs, k, s);
  split_off_interior(w, costs, s);
  return t->fit(t, k, s);
}
