/* Contractions: square tiles of results, over a depth that is split when tiles are few. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"

extern const char embedded_cuda_contraction[];

enum { DEPTH = 16, THREAD_SIDE = 16, LARGE_SIDE = 8, LARGE_TILE = THREAD_SIDE * LARGE_SIDE };
enum { UNROLLED_STEPS = 8 };

static bool is_light(const kernel *k) { return is_light_for(k, 256); }

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  int state_bytes = measure_states(k, s, contraction_summation(k)).all_bytes;
  bool fills_device =
      space_points(k, &s->outputs) >= (int64_t)t->multiprocessors * LARGE_TILE * LARGE_TILE &&
      min64(k->extents[s->inner_axis], k->extents[s->cross_axis]) > LARGE_TILE / 2;
  bool is_large = state_bytes <= 4 && s->staged_bytes <= 16 && is_light(k) && fills_device;
  int side = is_large ? LARGE_SIDE : LARGE_SIDE / 2, tile = THREAD_SIDE * side;
  int width =
      (int)min64(extent_alignment(k, s->inner_axis, 4), run_width(k, s, s->inner_axis, NULL));
  return (gpu_tiling){BLOCK_THREADS,
                      2,
                      .shared_bytes = tile_shared_bytes(k, &s->staged, DEPTH * (tile + 4)),
                      .width = width,
                      .rows = side,
                      .inner_side = tile,
                      .cross_side = tile,
                      .state_bytes = state_bytes};
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  int64_t depth = sizes_points(s, &s->schedule->reduced);
  sizes_index(s, "depth", depth);
  s->blocks = sizes_tiles(s, tile->inner_side, tile->cross_side);
  int64_t wanted = (int64_t)t->multiprocessors * tile->min_blocks / s->blocks;
  if (s->schedule->is_split)
    sizes_splits(s, depth, min64(wanted, depth / MIN_SPLIT_DEPTH), DEPTH, s->blocks,
                 (int64_t)tile->inner_side * tile->cross_side * tile->state_bytes);
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  emitter *e = &g->core;
  source *src = &e->source;
  const schedule *s = src->schedule;
  int side = tile->inner_side, lanes = DEPTH * side / tile->threads;
  define_states(src, contraction_summation(src->kernel));
  source_split_arguments(src);
  source_constant(src, "SIDE", tile->rows);
  source_constant(src, "TILE", side);
  source_constant(src, "DEPTH", DEPTH);
  source_constant(src, "WIDTH", tile->width);
  source_describe(src, "tiles of %d x %d, %d x %d a thread%s", side, side, tile->rows, tile->rows,
                  s->is_split ? ", split" : "");
  declare_tiles(src, &s->staged, true, "[DEPTH][TILE + 4]");

  emit_coordinates(e, &s->outputs, "origin[$0]", false);
  stage_operand(g, &s->left, s->cross_axis, "DEPTH * TILE / THREADS", lanes, "LEFT", "left");
  stage_operand(g, &s->right, s->inner_axis, "DEPTH * TILE / THREADS", lanes, "RIGHT", "right");

  emit_substitute_all(e, &s->left, "tile$0[step][ROW(l)]", true);
  emit_substitute_all(e, &s->right, "tile$0[step][COLUMN(l)]", true);
  use_runs(g, "SIDE * SIDE", &s->reduced, 1, false);
  emit_coordinates(e, &s->reduced, "start + step", false);
  e->copies = is_light(src->kernel) ? UNROLLED_STEPS : 1;
  source_constant(src, "STEPS_UNROLLED", e->copies);
  emit_reduction_steps(e, "r$0[l]", NULL);
  emit_pass(e, source_hole(src, "accumulate"));
  e->copies = 1;

  emit_substitute_all(e, &s->staged, NULL, false);
  emit_substitute_reductions(e, "r$0_finish(r$0[l])", true);
  use_tile_runs(g, "SIDE * SIDE", "WIDTH", tile->width, s->inner_axis, s->cross_axis);
  emit_store_pass(e, values_of_kind(src->kernel, VALUE_STORE), "finish");
}

const gpu_skeleton gpu_contraction = {embedded_cuda_tiles, embedded_cuda_contraction, fit, size,
                                      fill};
