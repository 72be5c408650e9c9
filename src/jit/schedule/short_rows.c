/* The schedule in which each lane takes a whole row of the reductions. */
#include "jit/schedule/schedule.h"
#include "kernel/compose.h"

enum {
  MIN_ROWS = 1 << 12, /* fewer share the kernels of longer rows */
  MIN_LANES = 32,
  /* With so many rows for each step, long ones need not be split among threads. */
  CPU_ROWS_PER_STEP = 64,
  GPU_ROWS_PER_STEP = 512,
};

/* What the reductions read. */
typedef struct reads {
  int of_rows;      /* loads that are the same at each step, as the coordinates of a point are */
  bool has_records; /* some of those do not lie side by side in the lanes */
  int of_both;      /* loads that differ from row to row and from step to step */
} reads;

static reads count_reads(const kernel *k, int lane_axis) {
  value_set under = {0};
  FOR_VALUES_OF_KIND (v, k, VALUE_REDUCE)
    set_add(&under, v->operands[0]);
  under = with_inputs(k, under);
  reads r = {0};
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD) {
    bool is_of_row = !(v->axes & k->reduced), is_read = set_has(&under, id_of(k, v));
    if (!(v->axes & axis_bit(lane_axis)))
      continue;
    r.of_both += !is_of_row;
    r.of_rows += is_of_row && is_read;
    r.has_records |= is_of_row && is_read && access_stride(k, v, lane_axis) > 1;
  }
  return r;
}

static bool is_dense(const kernel *k, const value *access) {
  const value *index = &k->values[access->operands[0]];
  space all = space_of(all_axes(k));
  return index->kind == VALUE_SUM && !index->offset && index->addend_count == all.rank &&
         access_is_contiguous(k, access, &all);
}

/* Whether a GPU's warp can store each result in the order of memory. */
static bool stores_in_order(const kernel *k, int lane_axis) {
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE)
    if (v->axes & k->reduced && !is_dense(k, v) && access_stride(k, v, lane_axis) != 1)
      return false;
  return true;
}

static bool suits(const target_costs *costs, const kernel *k, bool is_resident, int lane_axis) {
  int64_t rows = kernel_points(k, all_axes(k) & ~k->reduced), length = kernel_points(k, k->reduced);
  bool is_gpu = costs->patch_overlap;
  if (rows < MIN_ROWS || length > rows / (is_gpu ? GPU_ROWS_PER_STEP : CPU_ROWS_PER_STEP))
    return false;
  reads r = count_reads(k, lane_axis);
  bool has_points = r.has_records || r.of_rows > MAX_UNROLLED;
  bool is_of_pairs = MAX_UNROLLED * r.of_both <= r.of_rows;
  if (!is_resident && !(largest_store(k)->axes & k->reduced))
    return has_points && is_of_pairs;
  if (is_gpu) /* whose teams of threads are better at rows that lie in memory */
    return length <= MAX_SHORT_ROW && has_fixed_extents(k) && is_of_pairs &&
           stores_in_order(k, lane_axis);
  return has_points ? length <= MAX_SHORT_ROW : is_resident && length <= costs->min_row_lanes;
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
