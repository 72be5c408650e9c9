/* Elementwise kernels whose transposed loads go through a tile. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"

extern const char embedded_cuda_transposed[];

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  (void)t;
  int lanes = s->staged_bytes <= 8 && affordable_lanes(k, 16) == 16 ? 16 : 4;
  int area = BLOCK_THREADS * lanes, side = lanes == 16 ? 64 : 32;
  int cross_side = (int)min64(side, ceil_power_of_two(k->extents[s->cross_axis]));
  if (cross_side == side && k->extents[s->inner_axis] < side)
    cross_side = area / (int)ceil_power_of_two(k->extents[s->inner_axis]);
  int inner_side = area / cross_side;
  /* Other blocks must load while one waits at its barrier, unless that would spill registers. */
  int min_blocks = lanes == 16 && widest_element(k) <= 4 ? 4 : 1;
  return (gpu_tiling){BLOCK_THREADS, min_blocks,
                      .shared_bytes =
                          tile_shared_bytes(k, &s->staged, inner_side * (cross_side + 1)),
                      .inner_side = inner_side, .cross_side = cross_side};
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t;
  s->blocks = sizes_tiles(s, tile->inner_side, tile->cross_side);
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  emitter *e = &g->core;
  source *src = &e->source;
  const schedule *s = src->schedule;
  value_set stores = values_of_kind(src->kernel, VALUE_STORE);
  int lanes = tile->inner_side * tile->cross_side / tile->threads;
  int stage_width = tile_width(src, s->cross_axis, &s->staged, lanes);
  /* A warp's stores of records lie nearest to each other with one record a thread. */
  bool has_records = access_stride(src->kernel, largest_store(src->kernel), s->inner_axis) > 1;
  int width = has_records ? 1 : tile_width(src, s->inner_axis, &stores, lanes);
  source_constant(src, "INNER_SIDE", tile->inner_side);
  source_constant(src, "CROSS_SIDE", tile->cross_side);
  source_constant(src, "LANES", lanes);
  source_constant(src, "STAGE_WIDTH", stage_width);
  source_constant(src, "WIDTH", width);
  source_describe(src, "tiles of %d x %d", tile->cross_side, tile->inner_side);
  declare_tiles(src, &src->schedule->staged, true,
                "[INNER_SIDE][CROSS_SIDE + 1]"); /* padded against bank conflicts */

  emit_coordinates(e, &s->outputs, "origin[$0]", false);
  use_tile_runs(g, "LANES", "STAGE_WIDTH", stage_width, s->cross_axis, s->inner_axis);
  stage_tiles(e, &s->staged, "STAGE_WIDTH", true, "stage");
  emit_substitute_all(e, &s->staged,
                      "tile$0[runs[l / WIDTH].along + l % WIDTH][runs[l / WIDTH].across]", true);
  use_tile_runs(g, "LANES", "WIDTH", width, s->inner_axis, s->cross_axis);
  emit_store_pass(e, stores, "body");
}

const gpu_skeleton gpu_transposed = {embedded_cuda_tiles, embedded_cuda_transposed, fit, size,
                                     fill};
