/* Rows with consumers: how many threads and blocks hold a row, and how much of it each holds. */
#include "core/integers.h"
#include "cuda/generate/generate.h"

extern const char embedded_cuda_teams[], embedded_cuda_cluster[], embedded_cuda_resident[];

/* Four blocks of this size share a multiprocessor, so some load while others merge. */
enum { PART_THREADS = 256 };

/* How many rows the threads of a warp take between them: more than one if memory runs across. */
static int team_spacing(const kernel *k, const schedule *s, int max_parts) {
  int axis = s->reduced.axes[0];
  if (s->inner_axis == axis)
    return 1;
  int64_t length = ceil_power_of_two(k->extents[axis]);
  int64_t most = (int64_t)max_parts * RESIDENT_THREADS * RESIDENT_LANES / length;
  /* With half a warp, two members fill a sector of a row, and blocks stay small. */
  bool keeps_blocks_small = max_parts > 1 && dtype_bytes(first_store(k)->dtype) >= 4 &&
                            most * PART_THREADS < (int64_t)WARP_THREADS * RESIDENT_THREADS;
  return (int)min64(s->runs_both_ways || keeps_blocks_small ? WARP_THREADS / 2 : WARP_THREADS,
                    most);
}

static int resident_width(const emitter *e, int spacing) {
  const kernel *k = e->source.kernel;
  const schedule *s = e->source.schedule;
  int axis = s->reduced.axes[0], width = run_width(e, axis, NULL);
  /* Stores that are not aligned must be one element wide to coalesce, and ragged runs down a column
   * take too many registers. */
  if (spacing > 1 || (first_store(k)->axes & k->reduced && s->outputs.rank))
    width = shared_power_of_two(k->extents[axis], width);
  while (width > k->extents[axis])
    width /= 2;
  return width;
}

/* Lanes for a thread: few for short rows, so that a team still spans whole sectors. */
static int resident_lanes(int64_t length, int spacing, int width) {
  if (length * spacing > (int64_t)RESIDENT_THREADS * RESIDENT_LANES / 2)
    return RESIDENT_LANES;
  return (int)clamp64(length <= 128 ? 8 : max64(16, 4L * width), width, RESIDENT_LANES);
}

/* While one row is reduced, others must be loading: keep to 64 registers where that is enough. */
static int resident_registers(const emitter *e, int lanes) {
  const kernel *k = e->source.kernel;
  int arrays = 0, bytes = widest_element(k);
  FOR_VALUES (v, k) {
    arrays += is_full_load(k, v);
  }
  bool holds_little = lanes * bytes <= 64 || (bytes <= 4 && arrays <= 1);
  return holds_little && affordable_lanes(e, RESIDENT_LANES) == RESIDENT_LANES ? 64 : 128;
}

static void emit_body(emitter *e, int width) {
  const schedule *s = e->source.schedule;
  bool ragged = is_ragged(e, &s->reduced, width);
  source_constant(&e->source, "RAGGED", ragged);
  use_runs(e, "RUNS * WIDTH", &s->reduced, width, ragged);
  emit_coordinates(e, &s->outputs, "out.at[0][$0]", false);
  emit_coordinates(e, &s->reduced, "runs[l / WIDTH].at[l % WIDTH][$0]", true);
  e->lanes.alive = "out.alive && runs[l / WIDTH].alive";
  e->lanes.owner = "out.alive && part == 0 && place.member == 0";
  e->lanes.filled = ragged ? "runs[l / WIDTH].filled" : NULL;
  e->lanes.all_filled = "all_filled(runs)";
  emit_wish_stores(e);
  emit_pass(e, source_hole(&e->source, "body"));
}

skeleton generate_resident(emitter *e, int max_parts) {
  source *src = &e->source;
  int64_t length = src->kernel->extents[src->schedule->reduced.axes[0]];
  int spacing = team_spacing(src->kernel, src->schedule, max_parts);
  int width = resident_width(e, spacing), lanes = resident_lanes(length, spacing, width);
  int64_t all_members = ceil_div(length, lanes);
  int parts = lanes < RESIDENT_LANES
                  ? 1
                  : (int)min64(ceil_div(all_members * spacing, PART_THREADS), max_parts);
  /* A team is part of a warp, or whole warps. */
  int64_t span = ceil_div(all_members, parts) * spacing;
  span = span <= WARP_THREADS ? ceil_power_of_two(span) : round_up(span, WARP_THREADS);
  int64_t smaller_span = span <= WARP_THREADS ? span / 2 : span - WARP_THREADS;
  int members = (int)span / spacing, threads = (int)(span * max64(1, 128 / span));

  use_reductions(e, false);
  use_grid(e, use_spaces(e, threads / members) * parts, threads,
           (int)max64(MULTIPROCESSOR_REGISTERS / (resident_registers(e, lanes) * threads), 1));
  src->program->grids[0].cluster_blocks = parts;
  if (parts > 1)
    source_define(src, embedded_cuda_cluster);
  source_constant(src, "PARTS", parts);
  source_constant(src, "MEMBERS", members);
  source_constant(src, "SPACING", spacing);
  source_constant(src, "WIDTH", width);
  source_constant(src, "RUNS", lanes / width);
  source_constant(src, "SHORTEST_ROW", smaller_span / spacing * parts * lanes + 1);
  source_describe(src, "teams of %d threads%s, %d x %d elements a thread", parts * members,
                  parts > 1 ? " in a cluster" : "", lanes / width, width);

  text *prefetch = source_hole(src, "prefetch");
  prefetch_inputs(e, prefetch);
  if (spacing > 1)
    prefetch_columns(e, threads / members, prefetch);
  emit_body(e, width);
  return (skeleton){"resident", embedded_cuda_teams, embedded_cuda_resident};
}
