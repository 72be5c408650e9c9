/* Compaction: stores the values that a mask has chosen, one after the other. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/emit/collectives.h"

extern const char embedded_cuda_look_back[], embedded_cuda_compaction[];

enum {
  MAX_WIDTH = 4,
  MAX_LANES = 32,
  THREAD_BYTES = 128, /* of values, in registers and then in shared memory */
  MIN_SPARSITY = 256, /* points for each chosen one, at which most threads have none */
};

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  (void)t;
  int bytes = dtype_bytes(collected_dtype(k));
  int lanes =
      affordable_lanes(k, (int)min64(MAX_LANES, THREAD_BYTES / max64(bytes, widest_element(k))));
  int width = (int)min64(run_width(k, s, s->inner_axis, NULL), min64(lanes, MAX_WIDTH));
  width = kernel_points(k, all_axes(k)) < width ? 1 : width;
  return (gpu_tiling){BLOCK_THREADS,
                      4,
                      .runs = lanes / width,
                      .width = width,
                      .shared_bytes = BLOCK_THREADS * (lanes * bytes + 16) + 16,
                      .state_bytes = s->options.index_bits / 8};
}

static int64_t tile_count(const gpu_tiling *tile, int64_t total) {
  return ceil_div(total, (int64_t)tile->threads * tile->runs * tile->width);
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t;
  int64_t total = sizes_space(s, "outputs", &s->schedule->outputs, s->extents);
  sizes_index(s, "total", total);
  s->blocks = tile_count(tile, total);
  if (s->blocks > 1)
    s->workspace_bytes = s->cleared_bytes = (s->blocks + 1) * 2 * tile->state_bytes;
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  emitter *e = &g->core;
  source *src = &e->source;
  const kernel *k = src->kernel;
  const space *points = &src->schedule->outputs;
  const value *store = find_collective(k);
  int64_t total = kernel_points(k, all_axes(k));
  bool ragged = is_ragged(k, points, tile->width);
  bool is_sparse = scatter_places(k) < total / MIN_SPARSITY && !has_checks(k);
  source_workspace(src);
  source_constant(src, "STATE_BYTES", tile->state_bytes);
  source_constant(src, "POINTS_RANK", 1);
  source_constant(src, "RUNS", tile->runs);
  source_constant(src, "RAGGED", ragged);
  source_define(src, "#define LOOKS_BACK (a.workspace != 0)");
  source_define(src, snippet_printf("typedef %s element;", stored_type(store->dtype)).chars);
  source_define(src,
                "typedef index_t scan_state;\n#define scan_start() 0\n#define scan_merge PLUS");
  source_define(src, embedded_cuda_teams);
  define_result(src, "element");
  source_describe(src, "%d x %d elements a thread%s", tile->runs, tile->width,
                  is_sparse ? ", few chosen" : "");
  prefetch_inputs(src, !is_sparse);
  substitute_position(e, points);
  use_flat_runs(g, "RUNS * WIDTH", points, tile->width, ragged);
  emit_add_size(e, 200, 8);
  text *load = source_hole(src, "load"), *load_sparsely = source_hole(src, "load_sparsely");
  emit_statement(e, store->operands[0], store->operands[2],
                 "last_place = $0, chosen |= (u32)($1 != 0) << l;");
  if (is_sparse)
    emit_pass(e, load);
  emit_statement(e, store->operands[1], NO_VALUE, "values[l] = $0;");
  emit_pass(e, is_sparse ? load_sparsely : load);
}

const gpu_skeleton gpu_compaction = {embedded_cuda_look_back, embedded_cuda_compaction, fit, size,
                                     fill};
