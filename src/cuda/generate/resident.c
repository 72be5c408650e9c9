/* Resident kernels, such as a softmax: a row stays in registers between its reductions. This
 * chooses how many threads and blocks share a row. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"

extern const char embedded_cuda_resident[];

enum { SHORT_COLUMN_LANES = 16, WIDEST_STRIP = 4 * WARP_THREADS };

/* Many short columns leave room in a block for a strip wider than a warp. Memory serves that
 * faster, above all if the rows are not aligned. */
static bool has_short_columns(const kernel *k, const schedule *s, int64_t length) {
  enum { MIN_COLUMNS = 1 << 16 };
  return !s->runs_both_ways && !s->splits_sectors && length > SHORT_COLUMN_LANES &&
         length * 2 * WARP_THREADS <= (int64_t)RESIDENT_THREADS * SHORT_COLUMN_LANES &&
         space_points(k, &s->outputs) >= MIN_COLUMNS;
}

/* How many rows the threads of a warp take between them: more than one if memory runs across. */
static int team_spacing(const kernel *k, const schedule *s, int max_parts) {
  int axis = s->reduced.axes[0];
  if (s->inner_axis == axis)
    return 1;
  int64_t length = ceil_power_of_two(k->extents[axis]);
  if (has_short_columns(k, s, length))
    return (int)min64(RESIDENT_THREADS * SHORT_COLUMN_LANES / length, WIDEST_STRIP);
  int64_t most = (int64_t)max_parts * RESIDENT_THREADS * RESIDENT_LANES / length;
  /* With half a warp, two members fill a sector of a row, and blocks stay small. */
  bool keeps_blocks_small = max_parts > 1 && !s->splits_sectors &&
                            dtype_bytes(largest_store(k)->dtype) >= 4 &&
                            most * RESIDENT_PART_THREADS < (int64_t)WARP_THREADS * RESIDENT_THREADS;
  return (int)min64(s->runs_both_ways || keeps_blocks_small ? WARP_THREADS / 2 : WARP_THREADS,
                    most);
}

static int resident_width(const kernel *k, const schedule *s, int spacing) {
  int axis = s->reduced.axes[0], width = run_width(k, s, axis, NULL);
  /* Stores that are not aligned must be one element wide to coalesce, and ragged runs down a column
   * take too many registers. */
  if (spacing > 1 || (largest_store(k)->axes & k->reduced && s->outputs.rank))
    width = extent_alignment(k, axis, width);
  while (width > k->extents[axis])
    width /= 2;
  return width;
}

/* Lanes for a thread: few for short rows, so that a team still spans whole sectors. */
static int resident_lanes(int64_t length, int spacing, int width) {
  if (spacing > WARP_THREADS)
    return SHORT_COLUMN_LANES;
  if (length * spacing > (int64_t)RESIDENT_THREADS * RESIDENT_LANES / 2)
    return RESIDENT_LANES;
  return (int)clamp64(length <= 128 ? 8 : max64(16, 4L * width), width, RESIDENT_LANES);
}

/* While one row is reduced, others must be loading: keep to as few registers as will not spill. */
static int resident_registers(const kernel *k, int lanes) {
  int arrays = 0, bytes = widest_element(k);
  FOR_VALUES (v, k) {
    arrays += is_full_load(k, v);
  }
  bool is_light = lanes * bytes <= 64 || (bytes <= 4 && arrays <= 1);
  return !is_light || !is_light_for(k, RESIDENT_LANES) ? 128 : arrays > 1 && lanes > 8 ? 80 : 64;
}

/* What cluster.cuh and the skeleton's received_words add. */
static int cluster_shared_bytes(int parts, int teams, state_sizes states) {
  return parts > 1 ? 2 * (parts * teams * (int)round_up(states.widest_bytes, 4) + 8) : 0;
}

static int elements_in_sector(const kernel *k) {
  return SECTOR_BYTES / dtype_bytes(largest_store(k)->dtype);
}

/* The condition for a store, where strips of columns overlap. */
static snippet in_own_sectors(const kernel *k, const char *alive) {
  return snippet_printf("%s && owns_sector(group, place.team - (int)(v%d & %d))", alive,
                        largest_store(k)->operands[0], elements_in_sector(k) - 1);
}

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  int64_t length = k->extents[s->reduced.axes[0]];
  int spacing = team_spacing(k, s, t->cluster_blocks), width = resident_width(k, s, spacing);
  int lanes = resident_lanes(length, spacing, width);
  int64_t all_members = ceil_div(length, lanes);
  int parts =
      lanes < RESIDENT_LANES
          ? 1
          : (int)min64(ceil_div(all_members * spacing, RESIDENT_PART_THREADS), t->cluster_blocks);
  /* A team is part of a warp, or whole warps. */
  int64_t span = ceil_div(all_members, parts) * spacing;
  span = span <= WARP_THREADS ? ceil_power_of_two(span) : round_up(span, WARP_THREADS);
  int members = (int)span / spacing, threads = (int)(span * max64(1, 128 / span));
  state_sizes states = measure_states(k, s, SUM_BRIEFLY);
  return (gpu_tiling){
      threads,
      (int)max64(MULTIPROCESSOR_REGISTERS / (resident_registers(k, lanes) * threads), 1),
      parts,
      team_shared_bytes(threads, states) + cluster_shared_bytes(parts, threads / members, states),
      .runs = lanes / width,
      .width = width,
      .members = members,
      .spacing = spacing,
      .inner_side = threads / members - (s->repeats ? elements_in_sector(k) - 1 : 0)};
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t;
  s->blocks = ceil_div(size_spaces(s), tile->inner_side) * tile->cluster_blocks;
}

/* The shortest row that gets this tiling. The lanes before its end need no bounds check. */
static int64_t shortest_row(const kernel *k, const gpu_tiling *tile) {
  int64_t span = (int64_t)tile->members * tile->spacing;
  int64_t fewer_members = (span <= WARP_THREADS ? span / 2 : span - WARP_THREADS) / tile->spacing;
  return min64(fewer_members * tile->cluster_blocks * tile->runs * tile->width + 1,
               fewest_points(k, k->reduced));
}

static void emit_body(gpu_emitter *g, const gpu_tiling *tile) {
  emitter *e = &g->core;
  const schedule *s = e->source.schedule;
  const kernel *k = e->source.kernel;
  bool ragged = is_ragged(k, &s->reduced, tile->width);
  source_constant(&e->source, "RAGGED", ragged);
  use_runs(g, "RUNS * WIDTH", &s->reduced, tile->width, ragged);
  emit_coordinates(e, &s->outputs, "out.at[0][$0]", false);
  emit_coordinates(e, &s->reduced, "runs[l / WIDTH].at[l % WIDTH][$0]", true);
  e->lanes.owner = "out.alive && part == 0 && place.member == 0";
  g->alive = "out.alive && runs[l / WIDTH].alive";
  g->filled = ragged ? "runs[l / WIDTH].filled" : NULL;
  g->all_filled = "all_filled(runs)";
  snippet owns = in_own_sectors(k, g->alive);
  g->alive = s->repeats ? owns.chars : g->alive;
  emit_store_pass(e, values_of_kind(k, VALUE_STORE), "body");
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  source *src = &g->core.source;
  int parts = tile->cluster_blocks;
  define_team_states(src, SUM_BRIEFLY);
  define_row_teams(src, tile);
  source_constant(src, "GROUP_STEP", tile->inner_side);
  source_constant(src, "SHORTEST_ROW", shortest_row(src->kernel, tile));
  source_describe(src, "teams of %d threads%s, %d x %d elements a thread", parts * tile->members,
                  parts > 1 ? " in a cluster" : "", tile->runs, tile->width);

  prefetch_inputs(src, true);
  if (tile->spacing > 1 && !src->schedule->repeats)
    prefetch_columns(g, tile->threads / tile->members);
  emit_body(g, tile);
}

const gpu_skeleton gpu_resident = {embedded_cuda_rows, embedded_cuda_resident, fit, size, fill};
