/* Brings the input of a reduction's later steps into L2. The hardware's own prefetch starts afresh
 * in each page, and a reduction has no stores to overlap with that wait. */
#include "core/integers.h"
#include "cpu/generate/skeleton.h"

enum {
  MIN_LEADS = 8, /* in a run, since what is fetched past its end is wasted */
  MAX_PREFETCHED = 8,
  MIN_PREFETCHED_ROWS_BYTES = 4 << 20, /* of short rows, which gain from the last cache on */
};

static bool is_large_stream(const kernel *k, const value *v, int lane_axis) {
  return is_plain_load(k, v) && index_scale(k, v->operands[0], lane_axis) == 1 &&
         access_bytes(k, v) >= MIN_PREFETCHED_BYTES;
}

/* How many elements ahead of a step the load should fetch, or 0 if it should not. */
static int64_t lead_of(const source *src, const value *load, int lane_axis, int64_t lanes,
                       int streams) {
  const kernel *k = src->kernel;
  int step_axis = space_inner(&src->schedule->reduced);
  bool by_rows = step_axis == lane_axis;
  int64_t stride = index_scale(k, load->operands[0], step_axis);
  bool jumps = !by_rows && streams == 1 && abs64(stride) > lanes + lanes / 8;
  if (!jumps && !cpu_gains_from_prefetching_in_order())
    return 0;
  int64_t points = ceil_div(PREFETCH_LEAD_BYTES, (by_rows ? 1 : lanes) * dtype_bytes(load->dtype));
  points = max64(points, streams);
  space whole = space_of(all_axes(k));
  bool rows_adjoin = by_rows && access_is_contiguous(k, load, &whole);
  if (k->extents[step_axis] < MIN_LEADS * points && !rows_adjoin)
    return 0;
  return points * stride;
}

/* Whether the lanes lie in successive short rows. The first step then reads every line of a block,
 * and the others would leave memory idle, so each fetches its share of the next block. */
static bool has_rows_in_lanes(const source *src, const value *v) {
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  return s->kind == SCHEDULE_COLUMNS && is_plain_load(k, v) &&
         access_is_contiguous(k, v, &s->reduced) &&
         index_scale(k, v->operands[0], s->inner_axis) == space_points(k, &s->reduced) &&
         access_bytes(k, v) >= MIN_PREFETCHED_ROWS_BYTES;
}

bool prefetch_steps(emitter *e, int64_t lanes, int streams, text *out) {
  source *src = &e->source;
  int lane_axis = src->schedule->inner_axis;
  const kernel *k = src->kernel;
  int count = 0;
  FOR_VALUES (v, k) {
    if (has_rows_in_lanes(src, v) && count++ < MAX_PREFETCHED)
      emit_statement(e, v->operands[0], NO_VALUE,
                     "PREFETCH(%s + $0, (i64)a.steps * BLOCK + step * (count - 1LL), count);",
                     source_binding(src, v).chars);
    int64_t lead =
        is_large_stream(k, v, lane_axis) ? lead_of(src, v, lane_axis, lanes, streams) : 0;
    if (lead && count++ < MAX_PREFETCHED)
      emit_statement(e, v->operands[0], NO_VALUE, "PREFETCH(%s + $0, %s, count);",
                     source_binding(src, v).chars,
                     source_index(src, "lead", id_of(k, v), lead).chars);
  }
  if (count)
    emit_first_lane(e, out);
  return count > 0;
}
