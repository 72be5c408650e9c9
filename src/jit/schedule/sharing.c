/* Unrolls output axes along which points share work, so that it is done once for several. */
#include "core/integers.h"
#include "jit/schedule/schedule.h"

enum { MIN_SHARED_WORK = 12, MIN_POINTS = 1 << 12, SHARERS = 4 };

/* Of what varies along all of `along` and none of `not_along`. A load counts by its bytes. */
static int64_t work_along(const kernel *k, axis_set along, axis_set not_along) {
  int64_t halves = 0;
  FOR_VALUES (v, k) {
    axis_set axes = v->kind == VALUE_REDUCE ? all_axes(k) : v->axes;
    if ((axes & along) == along && !(axes & not_along))
      halves += v->kind == VALUE_LOAD ? 3 * dtype_bytes(v->dtype)
                                      : 2 * (arithmetic_cost(v) + (v->kind == VALUE_REDUCE));
  }
  return halves / 2;
}

static bool has_room(const target_costs *costs, const kernel *k, int64_t copies) {
  int64_t states = 0;
  FOR_VALUES (v, k)
    states += v->kind != VALUE_REDUCE ? 0 : v->op == REDUCE_deviations ? 8 : 1;
  return states * copies <= costs->max_states;
}

/* Whether a reduction is so small that a kernel for this very number of rows would save little. On
 * a target with no threads to spare, that holds only below the next power of two: there a warm-up
 * at the last length must serve the others. */
static bool shares_kernels(const target_costs *costs, const kernel *k, int axis) {
  int64_t rows = extent_of(k, axis);
  return k->reduced && rows > SHARERS && (costs->patch_overlap || rows < 2L * SHARERS) &&
         kernel_points(k, all_axes(k) & ~axis_bit(axis)) <= costs->min_region_points;
}

static bool is_short_and_shared(const target_costs *costs, const kernel *k, int axis) {
  axis_set others = all_axes(k) & ~axis_bit(axis);
  int64_t length = k->extents[axis];
  if (length > MAX_SHORT_AXIS || k->reduced & axis_bit(axis) || !is_fixed_axis(k, axis) ||
      kernel_points(k, others) < MIN_POINTS || !has_room(costs, k, length) ||
      shares_kernels(costs, k, axis))
    return false;
  int64_t shared = work_along(k, others, axis_bit(axis)), own = work_along(k, all_axes(k), 0);
  return shared >= MIN_SHARED_WORK && 2 * shared >= own && length * own <= MAX_SHORT_AXIS_WORK;
}

void unroll_short_axes(rewriter *w, const target_costs *costs) {
  for (int axis = w->kernel->axis_count - 1; axis >= 0; axis--)
    if (is_short_and_shared(costs, w->kernel, axis))
      axes_unroll(w, axis, w->kernel->extents[axis], UNROLL_NEIGHBOURS);
}

void unroll_shared_operands(rewriter *w, const target_costs *costs, schedule *s) {
  const kernel *k = w->kernel;
  axis_set each_step = axis_bit(s->inner_axis) | axis_bit(k->axis_count - 1);
  int64_t most = work_along(k, each_step, 0) / 2;
  int best = NO_LOOP_AXIS;
  for (int axis = 0; axis < s->outputs.rank; axis++)
    if (is_fixed_axis(k, axis) && work_along(k, each_step, axis_bit(axis)) > most) {
      most = work_along(k, each_step, axis_bit(axis));
      best = axis;
    }
  bool shares_most = 4 * most >= 3 * work_along(k, each_step, 0);
  int64_t sharers = min64(shares_most ? 2 * SHARERS : SHARERS, extent_of(k, best));
  if (sharers < 2L * SHARERS && shares_kernels(costs, k, best))
    sharers = s->may_repeat ? SHARERS : 1;
  while (sharers > 1 &&
         (!has_room(costs, k, sharers) || (k->extents[best] % sharers && !s->may_repeat)))
    sharers--;
  if (sharers == 1 || kernel_points(k, all_axes(k)) < MIN_POINTS * 64L ||
      !axes_unroll(w, best, sharers, UNROLL_NEIGHBOURS))
    return;
  s->repeats |= k->extents[best] % sharers != 0;
  int inner = s->inner_axis - (s->inner_axis > best && w->kernel->axis_count < k->axis_count);
  find_spaces(w->kernel, s);
  s->inner_axis = inner;
}
