/* Unrolls stencils and interleaved channels into patches, for a target whose threads take one each.
 * A patch does equal loads and equal work once, and moves neighbouring elements together. */
#include "core/integers.h"
#include "jit/schedule/schedule.h"
#include "kernel/compose.h"
#include "kernel/index.h"

enum {
  MAX_REACH = 4,   /* between two loads that count as neighbours */
  MIN_TAPS = 3,    /* of a filter down columns: caches serve fewer well enough */
  MAX_STRIDE = 16, /* of interleaved elements */
  MAX_PATCH_WORK = 2048,
  MAX_PATCH_BYTES = 256,   /* of results */
  MAX_WAITING_BYTES = 256, /* that wait in registers from one layer of a patch to the next */
  MIN_ROW_THREADS = 12,    /* that trade their results */
  MIN_SHORT_ROW = 6, /* which gains if there are as many loads as in a depthwise convolution */
  MIN_SHORT_ROW_LOADS = 18,
  ROWS = 4,
  LAYERS = 2,
};

/* Whether some element is read from two points that lie near each other along the axis. */
static bool has_neighbours(const kernel *k, int axis) {
  FOR_VALUES (a, k) {
    if (!is_plain_load(k, a))
      continue;
    int64_t stride = index_scale(k, a->operands[0], axis), distance;
    for (const value *b = k->values; b < a; b++)
      if (b->kind == VALUE_LOAD && b->array == a->array &&
          index_distance(k, a->operands[0], b->operands[0], &distance) && distance % stride == 0 &&
          abs64(distance / stride) <= min64(MAX_REACH, k->extents[axis] / 2))
        return true;
  }
  return false;
}

/* The most loads that read one array at points that differ along the axis alone. */
static int taps_along(const kernel *k, int axis) {
  int most = 1;
  FOR_VALUES (a, k) {
    if (!is_plain_load(k, a))
      continue;
    int64_t stride = index_scale(k, a->operands[0], axis), distance;
    int taps = 0;
    FOR_VALUES_OF_KIND (b, k, VALUE_LOAD)
      taps += b->array == a->array &&
              index_distance(k, a->operands[0], b->operands[0], &distance) &&
              distance % stride == 0 && abs64(distance / stride) <= MAX_REACH;
    most = taps > most ? taps : most;
  }
  return most;
}

/* Whether a point has an access to this array for each element up to the next point's. */
static bool takes_whole_records(const kernel *k, const value *access, int inner) {
  int64_t count = 0;
  FOR_VALUES_OF_KIND (v, k, access->kind)
    count += v->array == access->array;
  return access_stride(k, access, inner) <= min64(count, MAX_UNROLLED_PIECES);
}

/* The widest step along the inner axis of an access that runs along it, or 0 if one jumps. */
static int64_t widest_stride(const kernel *k, int inner) {
  int64_t widest = 1;
  FOR_VALUES (v, k) {
    if (v->kind != VALUE_STORE && !is_plain_load(k, v))
      continue;
    if (access_inner_axis(k, v) != inner ||
        (access_stride(k, v, inner) > MAX_STRIDE && !takes_whole_records(k, v, inner)))
      return 0;
    widest = max64(widest, access_stride(k, v, inner));
  }
  return widest;
}

/* The step between the loads of this one's array, if there are enough of them; or 0. */
static int64_t tap_spacing(const kernel *k, const value *load) {
  int64_t spacing = 0, taps = 0, distance;
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_LOAD && v->array == load->array &&
        index_distance(k, load->operands[0], v->operands[0], &distance)) {
      spacing = gcd64(spacing, abs64(distance));
      taps++;
    }
  }
  return taps >= MIN_TAPS ? spacing : 0;
}

static int widest_full_access(const kernel *k) {
  int widest = 1;
  FOR_VALUES (v, k) {
    if (is_access(v) && v->axes == all_axes(k))
      widest = (int)max64(widest, dtype_bytes(v->dtype));
  }
  return widest;
}

/* ---- Patches along the rows of the input ---- */

/* Whether rows of bytes would be stored one at a time otherwise. For wider elements that is fast.
 */
static bool stores_unaligned_bytes(const target_costs *costs, const kernel *k, const schedule *s) {
  return widest_full_access(k) == 1 &&
         k->extents[s->inner_axis] >= 2L * MIN_ROW_THREADS * MAX_ALIGNMENT &&
         space_points(k, &s->outputs) >= costs->min_region_points &&
         splits_stored_runs(k, &s->outputs, MAX_ALIGNMENT);
}

static bool gains_along_rows(const target_costs *costs, const kernel *k, const schedule *s) {
  int inner = s->inner_axis;
  int64_t stride = widest_stride(k, inner);
  bool gains = stride > 1 || (stride && stores_unaligned_bytes(costs, k, s));
  for (int axis = inner; stride && axis >= 0 && axis > inner - 3; axis--)
    gains = gains || has_neighbours(k, axis);
  return gains;
}

/* How many of so many columns lie together in every row of the access. */
static int aligned_columns(const kernel *k, const value *access, int inner, int columns) {
  return access_step_alignment(k, access, &(space){1, {inner}}, columns) /
         dtype_bytes(access->dtype);
}

/* The bytes that a point stores side by side, if it has several such stores; or 0. */
static int64_t record_bytes(const kernel *k, int inner) {
  int64_t stride = access_stride(k, largest_store(k), inner);
  bool is_record = stride > 1 && stride <= count_of_kind(k, VALUE_STORE);
  return is_record ? stride * dtype_bytes(largest_store(k)->dtype) : 0;
}

bool leaves_gaps(const kernel *k, int inner) {
  return access_stride(k, largest_store(k), inner) > 1 && !record_bytes(k, inner);
}

/* Such a stencil is bound by its instructions, so more results should share a thread's setup. */
static bool has_costly_ops(const kernel *k) {
  FOR_VALUES (v, k)
    if (v->axes == all_axes(k) && arithmetic_cost(v) >= op_table[OP_divide].cost)
      return true;
  return false;
}

/* As many as fill a vector of the widest access, or fewer if their records fill whole vectors.
 * Where the rows of the result are not aligned, the threads along one trade their results, which
 * needs enough of them. Half a vector is as fast. A deep stencil gets fewer, so that the planes
 * which its layers share fit in registers, beside the wider loads of a wide patch. */
static int most_columns(const kernel *k, int inner) {
  int widest = widest_full_access(k), columns = MAX_ALIGNMENT / widest;
  int aligned = aligned_columns(k, largest_store(k), inner, columns);
  int64_t record = record_bytes(k, inner);
  int64_t waiting_bytes = inner > 1 ? (int64_t)ROWS * (taps_along(k, inner - 2) - 1) * widest : 0;
  if (has_costly_ops(k) && widest >= 4 && widest_stride(k, inner) == 1 && !leaves_gaps(k, inner))
    columns *= inner && has_neighbours(k, inner - 1) ? 1 : 2;
  else if (2 * aligned == columns || leaves_gaps(k, inner))
    columns = aligned;
  while (columns > 1 &&
         (columns * kernel_cost(k) > MAX_PATCH_WORK ||
          columns * widest_stride(k, inner) * widest > MAX_PATCH_BYTES / 4 ||
          columns * waiting_bytes > MAX_WAITING_BYTES / (columns > 2 ? 2 : 1) ||
          (record && columns / 2 * record % MAX_ALIGNMENT == 0) ||
          (columns > aligned && k->extents[inner] < (int64_t)MIN_ROW_THREADS * columns)))
    columns /= 2;
  return columns;
}

/* If the rows come out even, each row of a patch lies as far past a vector's boundary in every
 * thread, and its loads need no shifting. */
static bool gains_from_whole_rows(const kernel *k, int inner, int columns) {
  if (inner == 0 || k->extents[inner - 1] < 32L * ROWS || !has_neighbours(k, inner - 1))
    return false;
  FOR_VALUES (v, k)
    if (is_plain_load(k, v) && aligned_columns(k, v, inner, columns) < columns)
      return true;
  return false;
}

/* ---- Patches across them ---- */

/* The axis along which the input of a stencil runs, if that is transposed; or NO_LOOP_AXIS. */
static int transposed_axis(const target_costs *costs, const kernel *k, int inner) {
  int cross = NO_LOOP_AXIS;
  bool has_taps = false;
  FOR_VALUES (v, k) {
    if (v->kind != VALUE_STORE && !is_plain_load(k, v))
      continue;
    int along = access_inner_axis(k, v);
    if (access_stride(k, v, along) != 1 ||
        (along != inner && (v->kind == VALUE_STORE || (cross != NO_LOOP_AXIS && along != cross))))
      return NO_LOOP_AXIS;
    cross = along == inner ? cross : along;
    has_taps = has_taps || (along != inner && tap_spacing(k, v));
  }
  bool is_stencil = has_taps && (has_neighbours(k, cross) || has_neighbours(k, inner));
  return is_stencil && k->extents[cross] >= costs->min_blocked_length ? cross : NO_LOOP_AXIS;
}

/* The fewest multiplications on a way from the axis's counter to the value, other than through a
 * load; MAX_VALUES if there is no such way. */
static int products_between(const kernel *k, int axis, int id) {
  uint16_t fewest[MAX_VALUES];
  for (const value *v = k->values; v <= k->values + id; v++) {
    int own = v->kind == VALUE_AXIS && v->axis == axis ? 0 : MAX_VALUES;
    if (v->kind != VALUE_LOAD)
      FOR_INPUTS (input, k, v)
        own = (int)min64(own, fewest[input] + (v->kind == VALUE_OP && v->op == OP_multiply));
    fewest[id_of(k, v)] = (uint16_t)own;
  }
  return fewest[id];
}

/* Whether neighbouring points gather from different rows, as they do from a flattened transpose:
 * the column within y * width + x, which follows the inner axis, then chooses the row. */
static bool gathers_across_rows(const kernel *k, int inner) {
  FOR_VALUES (v, k) {
    linear sum = linear_of(k, is_full_load(k, v) ? v->operands[0] : ZERO_INDEX);
    for (const addend *a = sum.addends; a < sum.addends + sum.count; a++)
      if (k->values[a->atom].kind == VALUE_REMAINDER && abs64(a->scale) > MAX_STRIDE &&
          index_is_gathered(k, a->atom) &&
          products_between(k, inner, a->atom) < products_between(k, inner - 1, a->atom))
        return true;
  }
  return false;
}

/* ---- Unrolling ---- */

/* The work of the patch with so many rows, or 0 if it cannot have them. */
static int64_t work_with_rows(rewriter *w, const schedule *s, int axis, int64_t rows) {
  const kernel *k = w->kernel;
  if (k->extents[axis] < 2 * rows || (k->extents[axis] % rows && !s->may_repeat) ||
      stored_bytes(k) * rows > MAX_PATCH_BYTES || !axes_unroll(w, axis, rows, UNROLL_NEIGHBOURS))
    return 0;
  int64_t work = kernel_cost(w->kernel);
  w->kernel = k;
  return work <= MAX_PATCH_WORK ? work : 0;
}

/* A taller patch takes more registers, and has to save a good part of the work for that. */
static void unroll_rows(rewriter *w, schedule *s, int axis, int64_t rows, bool may_grow) {
  int64_t work = 0, taller = may_grow ? work_with_rows(w, s, axis, 2 * rows) : 0;
  while (rows > 1 && !(work = work_with_rows(w, s, axis, rows)))
    rows /= 2;
  rows *= taller && 5 * taller < 8 * work ? 2 : 1;
  s->repeats |= w->kernel->extents[axis] % rows != 0;
  if (rows > 1)
    axes_unroll(w, axis, rows, UNROLL_NEIGHBOURS);
}

static bool may_have_patches(const target_costs *costs, const kernel *k, const schedule *s) {
  int shortest = count_of_kind(k, VALUE_LOAD) >= MIN_SHORT_ROW_LOADS ? MIN_SHORT_ROW
                                                                     : costs->min_blocked_length;
  bool has_records = record_bytes(k, s->inner_axis);
  return costs->patch_overlap && !s->options.scalar_access && has_fixed_extents(k) &&
         space_points(k, &s->outputs) * (has_records ? count_of_kind(k, VALUE_STORE) : 1) >=
             costs->min_boundary_points / 2 &&
         extent_of(k, s->inner_axis) >= (has_records ? MAX_UNROLLED : shortest);
}

void restore_rows(rewriter *w, const target_costs *costs, schedule *s) {
  const kernel *k = w->kernel;
  int inner = s->inner_axis;
  if (w->overflowed || !k->axis_count || k->axis_count == MAX_AXES ||
      !may_have_patches(costs, k, s))
    return;
  FOR_VALUES (v, k) {
    int64_t length = is_plain_load(k, v) && access_stride(k, v, inner) == 1 ? tap_spacing(k, v) : 0;
    if (length && length >= costs->min_blocked_length && k->extents[inner] % length == 0 &&
        k->extents[inner] / length >= 2L * ROWS) {
      axes_split_into_rows(w, inner, length);
      find_spaces(w->kernel, s);
      return;
    }
  }
}

patch_shape shape_of_patches(const target_costs *costs, const kernel *k, const schedule *s) {
  int inner = s->inner_axis;
  patch_shape shape = {.cross_axis = inner - 1, .rows = 1};
  if (!may_have_patches(costs, k, s))
    return shape;
  int cross = transposed_axis(costs, k, inner);
  if (cross != NO_LOOP_AXIS) {
    shape = (patch_shape){2 * ROWS, cross, 2 * ROWS, .is_transposed = true};
  } else if (gains_along_rows(costs, k, s)) {
    shape.columns = most_columns(k, inner);
    shape.rows = gains_from_whole_rows(k, inner, shape.columns) ? 2 * ROWS : 1;
  } else if (inner && k->extents[inner - 1] >= costs->min_blocked_length &&
             gathers_across_rows(k, inner)) {
    shape = (patch_shape){1, inner - 1, ROWS, .is_transposed = true};
  }
  return shape;
}

/* The work of a transposed patch that is twice as long along the axis, or 0 if it is too large. */
static int64_t work_if_doubled(rewriter *w, const schedule *s, int axis) {
  bool fits = w->kernel->extents[axis] % 2 == 0 && 4 * stored_bytes(w->kernel) <= MAX_PATCH_BYTES;
  return fits ? work_with_rows(w, s, axis, 2) : 0;
}

/* Rows fill a vector of the input. Longer columns make longer rows in a block's tile, so the patch
 * grows that way, unless the other shares much more work. */
static bool unroll_transposed(rewriter *w, patch_shape most, schedule *s) {
  const kernel *k = w->kernel;
  int inner = s->inner_axis, cross = most.cross_axis;
  int rows =
      extent_alignment(k, cross, (int)clamp64(MAX_ALIGNMENT / widest_full_access(k), 2, most.rows));
  int columns = extent_alignment(k, inner, (int)min64(most.columns, ROWS));
  for (int64_t points = (int64_t)columns * rows;
       points > 1 && (2 * points * stored_bytes(k) > MAX_PATCH_BYTES ||
                      points * kernel_cost(k) > 2L * MAX_PATCH_WORK);
       points /= 2)
    *(columns > rows ? &columns : &rows) /= 2;
  if (!axes_unroll(w, inner, columns, UNROLL_NEIGHBOURS))
    return false;
  axes_unroll(w, cross, rows, UNROLL_NEIGHBOURS);
  s->cross_axis = cross;
  int64_t longer = 2 * columns <= most.columns ? work_if_doubled(w, s, inner) : 0;
  int64_t wider = 2 * rows <= most.rows && most.columns > 1 ? work_if_doubled(w, s, cross) : 0;
  if (1 && (longer || wider))
    axes_unroll(w, wider && (!longer || 5 * wider < 4 * longer) ? cross : inner, 2,
                UNROLL_NEIGHBOURS);
  return true;
}

bool unroll_patches(rewriter *w, const target_costs *costs, schedule *s) {
  const kernel *k = w->kernel;
  int inner = s->inner_axis;
  patch_shape shape = shape_of_patches(costs, k, s);
  if (!shape.columns)
    return false;
  if (shape.is_transposed)
    return unroll_transposed(w, shape, s);
  bool has_rows = inner > 0 && has_neighbours(k, inner - 1);
  bool has_layers = inner > 1 && has_neighbours(k, inner - 2);
  if (!axes_unroll(w, inner, extent_alignment(k, inner, shape.columns), UNROLL_NEIGHBOURS))
    return false;
  if (has_rows)
    unroll_rows(w, s, inner - 1, ROWS, !has_layers);
  if (has_layers)
    unroll_rows(w, s, inner - 2, has_rows ? LAYERS : ROWS, false);
  find_spaces(w->kernel, s);
  return true;
}
