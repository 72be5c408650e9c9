/* The schedule in which each lane takes a whole row of the reductions. */
#include "jit/schedule/schedule.h"

enum {
  MIN_ROWS = 1 << 12, /* fewer share the kernels of longer rows */
  MIN_LANES = 32,
  /* With so many rows for each step, long ones need not be split among threads. */
  CPU_ROWS_PER_STEP = 64,
  GPU_ROWS_PER_STEP = 512,
};

/* Whether each step would read the coordinates of a point again, as for its distance to a centre.
 */
static bool reads_records(const kernel *k, int lane_axis) {
  value_set under = {0};
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE)
    set_add(&under, v->operands[0]);
  under = with_inputs(k, under);
  FOR_VALUES_IN (v, k, &under)
    if (v->kind == VALUE_LOAD && !(v->axes & k->reduced) && access_stride(k, v, lane_axis) > 1)
      return true;
  return false;
}

static bool is_dense(const kernel *k, const value *access) {
  const value *index = &k->values[access->operands[0]];
  space all = space_of(all_axes(k));
  return index->kind == VALUE_SUM && !index->offset && index->addend_count == all.rank &&
         access_is_contiguous(k, access, &all);
}

/* Whether rows and steps meet only in arithmetic, and in dense results. */
static bool has_only_pairs(const kernel *k, int lane_axis) {
  FOR_VALUES (v, k)
    if (is_access(v) && v->axes & k->reduced &&
        (v->kind == VALUE_LOAD ? v->axes & axis_bit(lane_axis) : !is_dense(k, v)))
      return false;
  return true;
}

static bool suits(const target_costs *costs, const kernel *k, bool is_resident, int lane_axis) {
  int64_t rows = kernel_points(k, all_axes(k) & ~k->reduced), length = kernel_points(k, k->reduced);
  bool is_gpu = costs->patch_overlap, has_records = reads_records(k, lane_axis);
  if (rows < MIN_ROWS || length > rows / (is_gpu ? GPU_ROWS_PER_STEP : CPU_ROWS_PER_STEP))
    return false;
  if (!is_resident && !(largest_store(k)->axes & k->reduced))
    return has_records && has_only_pairs(k, lane_axis);
  if (is_gpu) /* whose teams of threads are better at rows that lie in memory */
    return length <= MAX_SHORT_ROW && has_fixed_extents(k) && has_only_pairs(k, lane_axis);
  return has_records ? length <= MAX_SHORT_ROW : is_resident && length <= costs->min_row_lanes;
}

bool schedule_short_rows(const kernel *k, const target *t, bool is_resident, schedule *s) {
  schedule chosen = *s;
  chosen.kind = SCHEDULE_SHORT_ROWS;
  chosen.inner_axis = lane_axis_of(&t->costs, k, s);
  if (s->reduced.rank != 1 || extent_of(k, chosen.inner_axis) < MIN_LANES ||
      k->value_count > MAX_SHORT_ROWS_VALUES ||
      !suits(&t->costs, k, is_resident, chosen.inner_axis) || !t->fit(t, k, &chosen))
    return false;
  *s = chosen;
  return true;
}
