/* The schedules that stage tiles in shared memory: transposes and contractions. */
#include "core/integers.h"
#include "cuda/generate/generate.h"

extern const char embedded_cuda_tiles[], embedded_cuda_transposed[], embedded_cuda_contraction[];

/* The widest runs along the axis that divide its extent, for the accesses behind these values. */
static int tile_width(const emitter *e, int axis, const value_set *values, int limit) {
  value_set among = *values;
  set_add_inputs(e->source.kernel, &among);
  int width = (int)min64(run_width(e, axis, &among), limit);
  return shared_power_of_two(e->source.kernel->extents[axis], width);
}

/* The lanes of the skeleton's `runs`, whose width is the constant of this name. */
static void use_tile_runs(emitter *e, const char *count, const char *width_name, int width,
                          int along, int across) {
  use_runs(e, count, &(space){1, {along}}, width, false);
  emit_coordinate(
      e, along, snippet_printf("runs[l / %s].first + l %% %s", width_name, width_name).chars, true);
  emit_coordinate(e, across, snippet_printf("runs[l / %s].row", width_name).chars, true);
  e->lanes.alive = "runs[l / WIDTH].alive";
}

/* Stages the values into their tiles, where runs lie along the rows or down the columns. */
static void stage(emitter *e, const value_set *values, const char *width_name, bool along_rows,
                  const char *hole) {
  snippet along = snippet_printf("runs[l / %s].along + l %% %s", width_name, width_name);
  snippet across = snippet_printf("runs[l / %s].across", width_name);
  FOR_VALUES_IN (v, e->source.kernel, values) {
    int id = id_of(e->source.kernel, v);
    emit_wish(e, id, NO_VALUE,
              snippet_printf("tile%d[%s][%s] = $0;", id, along_rows ? across.chars : along.chars,
                             along_rows ? along.chars : across.chars));
  }
  emit_pass(e, source_hole(&e->source, hole));
}

static void declare_tiles(emitter *e, const char *shape) {
  text *tiles = source_hole(&e->source, "tiles");
  FOR_VALUES_IN (v, e->source.kernel, &e->source.schedule->staged) {
    text_printf(tiles, "__shared__ __align__(16) %s tile%d%s;\n", value_type(v),
                id_of(e->source.kernel, v), shape);
  }
}

skeleton generate_transposed(emitter *e) {
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  int lanes = s->staged_bytes <= 8 && affordable_lanes(e, 16) == 16 ? 16 : 4;
  int area = BLOCK_THREADS * lanes, side = lanes == 16 ? 64 : 32;
  int cross_side = (int)min64(side, ceil_power_of_two(k->extents[s->cross_axis]));
  if (cross_side == side && k->extents[s->inner_axis] < side)
    cross_side = area / (int)ceil_power_of_two(k->extents[s->inner_axis]);
  int inner_side = area / cross_side;

  value_set stores = {0};
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_STORE)
      set_add(&stores, id_of(k, v));
  }
  int stage_width = tile_width(e, s->cross_axis, &s->staged, lanes);
  int width = tile_width(e, s->inner_axis, &stores, lanes);
  source_constant(src, "INNER_SIDE", inner_side);
  source_constant(src, "CROSS_SIDE", cross_side);
  source_constant(src, "LANES", lanes);
  source_constant(src, "STAGE_WIDTH", stage_width);
  source_constant(src, "WIDTH", width);
  /* Other blocks must load while one waits at its barrier, unless that would spill registers. */
  int min_blocks = lanes == 16 && widest_element(k) <= 4 ? 4 : 1;
  use_grid(e, source_tiles(src, inner_side, cross_side), BLOCK_THREADS, min_blocks);
  source_describe(src, "tiles of %d x %d", cross_side, inner_side);
  declare_tiles(e, "[INNER_SIDE][CROSS_SIDE + 1]"); /* padded against bank conflicts */

  emit_coordinates(e, &s->outputs, "origin[$0]", false);
  use_tile_runs(e, "LANES", "STAGE_WIDTH", stage_width, s->cross_axis, s->inner_axis);
  stage(e, &s->staged, "STAGE_WIDTH", true, "stage");
  emit_provide_all(e, &s->staged,
                   "tile$0[runs[l / WIDTH].along + l % WIDTH][runs[l / WIDTH].across]", true);
  use_tile_runs(e, "LANES", "WIDTH", width, s->inner_axis, s->cross_axis);
  emit_wish_stores(e);
  emit_pass(e, source_hole(src, "body"));
  return (skeleton){"transposed", embedded_cuda_tiles, embedded_cuda_transposed};
}

/* Stages one operand of a contraction, reading along whichever of its two axes memory runs. */
static void stage_operand(emitter *e, const value_set *values, int free_axis, int lanes,
                          const char *side, const char *hole) {
  const kernel *k = e->source.kernel;
  int depth_axis = e->source.schedule->reduced.axes[0];
  value_set behind = *values;
  set_add_inputs(k, &behind);
  const value *load = largest_load(k, &behind);
  bool along_depth = load && access_inner_axis(k, load) == depth_axis;
  int along = along_depth ? depth_axis : free_axis, width = tile_width(e, along, values, lanes);
  snippet width_name = snippet_printf("%s_WIDTH", side);
  source_constant(&e->source, width_name.chars, width);
  source_constant(&e->source, snippet_printf("%s_ALONG_DEPTH", side).chars, along_depth);
  use_tile_runs(e, "DEPTH * TILE / THREADS", width_name.chars, width, along,
                along_depth ? free_axis : depth_axis);
  stage(e, values, width_name.chars, !along_depth, hole);
}

skeleton generate_contraction(emitter *e, int multiprocessors) {
  enum { DEPTH = 16, LARGE_SIDE = 8, LARGE_TILE = 16 * LARGE_SIDE };
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  int state_bytes = define_reductions(src, false);
  bool is_light = affordable_lanes(e, 256) == 256;
  bool fills_device =
      space_points(k, &s->outputs) >= (int64_t)multiprocessors * LARGE_TILE * LARGE_TILE &&
      min64(k->extents[s->inner_axis], k->extents[s->cross_axis]) > LARGE_TILE / 2;
  bool is_large = state_bytes <= 4 && s->staged_bytes <= 16 && is_light && fills_device;
  int side = is_large ? LARGE_SIDE : LARGE_SIDE / 2, tile = 16 * side;
  int width = s->options.scalar_access ? 1 : shared_power_of_two(k->extents[s->inner_axis], 4);
  width = (int)min64(width, run_width(e, s->inner_axis, NULL));
  source_constant(src, "SIDE", side);
  source_constant(src, "TILE", tile);
  source_constant(src, "DEPTH", DEPTH);
  source_constant(src, "WIDTH", width);
  source_constant(src, "STEPS_UNROLLED", is_light ? 8 : 1);
  source_argument(src, "depth", k->extents[s->reduced.axes[0]]);
  use_grid(e, source_tiles(src, tile, tile), BLOCK_THREADS, 2);
  source_describe(src, "tiles of %d x %d, %d x %d a thread", tile, tile, side, side);
  declare_tiles(e, "[DEPTH][TILE + 4]");

  int lanes = DEPTH * tile / BLOCK_THREADS;
  emit_coordinates(e, &s->outputs, "origin[$0]", false);
  stage_operand(e, &s->left, s->cross_axis, lanes, "LEFT", "left");
  stage_operand(e, &s->right, s->inner_axis, lanes, "RIGHT", "right");

  emit_provide_all(e, &s->left, "tile$0[step][ROW(l)]", true);
  emit_provide_all(e, &s->right, "tile$0[step][COLUMN(l)]", true);
  use_runs(e, "SIDE * SIDE", &s->reduced, 1, false);
  emit_coordinates(e, &s->reduced, "start + step", false);
  emit_wish_steps(e, "r$0[l]", NULL);
  emit_pass(e, source_hole(src, "accumulate"));

  emit_provide_all(e, &s->staged, NULL, false);
  emit_provide_results(e, "r$0_finish(r$0[l])", true);
  use_tile_runs(e, "SIDE * SIDE", "WIDTH", width, s->inner_axis, s->cross_axis);
  emit_wish_stores(e);
  emit_pass(e, source_hole(src, "finish"));
  return (skeleton){"contraction", embedded_cuda_tiles, embedded_cuda_contraction};
}
