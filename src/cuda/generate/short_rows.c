/* Reductions along short rows of pairs, such as a softmax over the distances to a few centres. All
 * threads read the same centre at once, and a thread's rows share the work on it. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/emit/stages.h"

extern const char embedded_cuda_short_rows[];

/* Checked on an H200, with mixtures and k-means of 5 x 3 to 32 x 16. */
enum {
  MAX_RUNS = 4,
  MIN_BLOCKS = 4,
  MAX_ROW_WORDS = 72, /* of all a thread's rows, that stay in its registers */
  WANTED_SHARED_BYTES = 36 << 10,
};

static int bytes_of(const kernel *k, const value_set *values, int least) {
  int bytes = 0;
  FOR_VALUES_IN (v, k, values)
    bytes += (int)max64(dtype_bytes(v->dtype), least);
  return bytes;
}

/* The stores that run along the rows, which a warp makes together. */
static value_set traded_stores(const kernel *k, const schedule *s) {
  value_set traded = {0};
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE)
    if (v->axes & k->reduced && access_stride(k, v, s->inner_axis) != 1)
      set_add(&traded, id_of(k, v));
  return traded;
}

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  stages found;
  find_stages(k, traded_stores(k, s), &found);
  int pitch = (int)min64(space_points(k, &s->reduced), MAX_SHORT_ROW) | 1;
  int tiles = BLOCKED_THREADS * pitch * bytes_of(k, &found.tiles, 1);
  int64_t threads = (int64_t)t->multiprocessors * MIN_BLOCKS * BLOCKED_THREADS;
  int runs = affordable_lanes(k, MAX_RUNS);
  while (runs > 1 &&
         (runs * tiles > WANTED_SHARED_BYTES || runs * threads > space_points(k, &s->outputs) ||
          runs * bytes_of(k, &found.per_row, 4) > 4 * MAX_ROW_WORDS))
    runs /= 2;
  return (gpu_tiling){BLOCKED_THREADS, .min_blocks = MIN_BLOCKS, .shared_bytes = runs * tiles,
                      .runs = runs};
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t;
  int64_t total = sizes_space(s, "outputs", &s->schedule->outputs, s->extents);
  sizes_index(s, "total", total);
  sizes_index(s, "steps", s->extents[s->schedule->reduced.axes[0]]);
  s->blocks = ceil_div(total, (int64_t)tile->threads * tile->runs);
}

static void declare_arrays(source *src, const stages *found) {
  const kernel *k = src->kernel;
  text *out = source_hole(src, "arrays");
  FOR_VALUES_IN (v, k, &found->per_row)
    text_printf(out, "%s row%d[RUNS];\n", value_type(v), id_of(k, v));
  FOR_VALUES_IN (v, k, &found->tiles)
    text_printf(out, "WARP_TILE(%s, tile%d);\n", value_type(v), id_of(k, v));
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  emitter *e = &g->core;
  source *src = &e->source;
  const kernel *k = src->kernel;
  const space *outputs = &src->schedule->outputs;
  stages found;
  find_stages(k, traded_stores(k, src->schedule), &found);
  define_states(src, contraction_summation(k)); /* long rows have a single stage */
  source_constant(src, "RUNS", tile->runs);
  source_constant(src, "TILE_STEPS", set_is_empty(&found.tiles) ? 1 : kernel_points(k, k->reduced));
  declare_arrays(src, &found);
  use_runs(g, "RUNS", outputs, 1, false);
  emit_coordinates(e, outputs, "runs[l].at[0][$0]", true);
  g->alive = "runs[l].alive";
  text *body = source_hole(src, "body");
  value_set of_rows = {0};
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD)
    if (v->axes && !(v->axes & k->reduced))
      set_add(&of_rows, id_of(k, v));
  share_loads(g, &of_rows, 2, body);
  emit_stages(e, &found, "(l * 32 + lane) * PITCH + step", body);
  text *stores = source_hole(src, "stores");
  FOR_VALUES_IN (v, k, &found.kept)
    if (v->kind == VALUE_STORE)
      text_printf(stores, "store_rows(%s + first * TILE_STEPS, tile%d, lane, a.total - first);\n",
                  source_binding(src, v).chars, found.of[id_of(k, v)].tile);
  source_describe(src, "%d rows a thread", tile->runs);
}

const gpu_skeleton gpu_short_rows = {"", embedded_cuda_short_rows, fit, size, fill};
