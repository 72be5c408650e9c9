/* Thin contractions: a few rows, against an operand so large that reading it is the work. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"

extern const char embedded_cuda_thin[];

enum { DEPTH = 256, COLUMNS = 4 * WARP_THREADS, MAX_ROWS = 16, CARRIED_DEPTH = 2 * DEPTH };

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  (void)t;
  int state_bytes = measure_states(k, s, SUM_CARRIED).all_bytes;
  int most = !is_light_for(k, 256) ? 2 : (int)max64(4 * MAX_ROWS / state_bytes, 2);
  int rows =
      (int)min64(ceil_power_of_two(k->extents[s->cross_axis]), ceil_power_of_two(most + 1) / 2);
  value_set behind = with_inputs(k, s->right);
  int loaded_bytes = 0;
  FOR_VALUES_IN (v, k, &behind)
    loaded_bytes += v->kind == VALUE_LOAD ? dtype_bytes(v->dtype) : 0;
  int shared_bytes = BLOCK_THREADS / WARP_THREADS * BLOCK_THREADS * state_bytes;
  shared_bytes += tile_shared_bytes(k, &s->left, DEPTH * (rows + 4));
  bool has_few_states = rows * state_bytes <= 16 && loaded_bytes <= 4 && most > 2;
  return (gpu_tiling){BLOCK_THREADS,
                      has_few_states ? 4 : 2,
                      .shared_bytes = shared_bytes,
                      .runs = loaded_bytes > 4                     ? 4
                              : loaded_bytes > 2 || has_few_states ? 8
                                                                   : 16,
                      .rows = rows,
                      .state_bytes = state_bytes};
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  int64_t depth = sizes_points(s, &s->schedule->reduced);
  sizes_index(s, "depth", depth);
  s->blocks = sizes_tiles(s, COLUMNS, tile->rows);
  if (s->schedule->is_split)
    sizes_splits(s, depth, (int64_t)t->multiprocessors * tile->min_blocks / s->blocks, DEPTH,
                 s->blocks, (int64_t)COLUMNS * tile->rows * tile->state_bytes);
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  emitter *e = &g->core;
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  int depth_axis = s->reduced.axes[0];
  define_states(src, SUM_CARRIED);
  source_split_arguments(src);
  source_constant(src, "ROWS", tile->rows);
  source_constant(src, "DEPTH", DEPTH);
  source_constant(src, "CARRIED_DEPTH", CARRIED_DEPTH);
  source_constant(src, "BATCH", tile->runs);
  source_constant(src, "WHOLE_BATCHES", extent_alignment(k, depth_axis, tile->runs) == tile->runs);
  source_describe(src, "tiles of %d x %d%s", tile->rows, COLUMNS, s->is_split ? ", split" : "");
  declare_tiles(src, &s->left, true, tile->rows > 4 ? "[DEPTH][ROWS + 4]" : "[DEPTH][ROWS]");
  declare_tiles(src, &s->right, false, "[BATCH][4]");

  emit_coordinates(e, &s->outputs, "origin[$0]", false);
  stage_operand(g, &s->left, s->cross_axis, "DEPTH * ROWS / THREADS", 1, "LEFT", "left");
  int width = tile_width(src, s->inner_axis, &s->right, 4);
  source_constant(src, "RIGHT_WIDTH", width);
  use_tile_runs(g, "BATCH * 4", "RIGHT_WIDTH", width, s->inner_axis, depth_axis);
  stage_tiles(e, &s->right, "RIGHT_WIDTH", true, "right");

  emit_substitute_all(e, &s->left, "tile$0[first + step][l / 4]", true);
  emit_substitute_all(e, &s->right, "tile$0[step][l % 4]", true);
  use_runs(g, "ROWS * 4", &s->reduced, 1, false);
  emit_coordinates(e, &s->reduced, "start + first + step", false);
  e->copies = tile->runs;
  emit_reduction_steps(e, "r$0[l]", NULL);
  emit_pass(e, source_hole(src, "accumulate"));
  e->copies = 1;

  emit_substitute_all(e, &s->staged, NULL, false);
  emit_substitute_reductions(e, "r$0_finish(r$0_own[l])", true);
  source_constant(src, "WIDTH", 1);
  use_tile_runs(g, "ROWS / 2", "WIDTH", 1, s->inner_axis, s->cross_axis);
  emit_store_pass(e, values_of_kind(k, VALUE_STORE), "finish");
}

const gpu_skeleton gpu_thin = {embedded_cuda_tiles, embedded_cuda_thin, fit, size, fill};
