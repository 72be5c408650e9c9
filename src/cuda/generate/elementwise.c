/* Elementwise kernels: 16 bytes a thread, and no loop. */
#include "core/dims.h"
#include "core/integers.h"
#include "cuda/generate/skeleton.h"

extern const char embedded_cuda_elementwise[];

static bool is_heavy(const kernel *k, int width) {
  return kernel_cost(k) * width >= HEAVY_RUN_WORK;
}

/* Narrow inputs need several runs a thread to keep enough bytes in flight. With no large input, a
 * light thread must store two vectors, or blocks end faster than the card can start them. */
static int runs_per_thread(const kernel *k, const schedule *s, int width) {
  int loaded = 0, stored = width * stored_bytes(k);
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD)
    if (v->axes == space_axes(&s->outputs))
      loaded += width * dtype_bytes(v->dtype);
  if (s->options.scalar_access || (!loaded && is_heavy(k, width)))
    return 1;
  int64_t runs =
      loaded ? ceil_div(VECTOR_BYTES, loaded) : ceil_div(2L * VECTOR_BYTES, max64(stored, 1));
  return (int)min64(ceil_power_of_two(runs), 4);
}

/* Neighbouring points tend to gather from the same lines, so they belong in one warp's one load. */
static bool mostly_gathers(const kernel *k, int axis) {
  int balance = 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD)
    if (access_stride(k, v, axis) != 0)
      balance += access_stride(k, v, axis) == MAX_ELEMENTS ? 1 : -1;
  return balance > 0;
}

/* Whether most large loads skip elements along the axis, as those of strided windows do. A warp
 * then touches the fewest lines if its threads take neighbouring points. */
static bool mostly_skips(const kernel *k, int axis) {
  int balance = 0;
  FOR_VALUES (v, k)
    if (is_strided_load(k, v) && access_inner_axis(k, v) == axis)
      balance += access_stride(k, v, axis) > 1 ? 1 : -1;
  return balance > 0;
}

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  int width = run_width(k, s, s->inner_axis, NULL);
  width = space_points(k, &s->outputs) < width ? 1 : width;
  int runs = affordable_lanes(k, width * runs_per_thread(k, s, width)) / width;
  if (mostly_gathers(k, s->inner_axis)) {
    runs = (int)min64(runs * width, 2);
    width = 1;
  } else if (s->takes_turns || mostly_skips(k, s->inner_axis)) {
    runs = (int)min64(runs * width, 4);
    width = 1;
  } else if (width > 1 && widens_unaligned_runs(k) && splits_stored_runs(k, &s->outputs, width)) {
    /* A warp's elements then follow one another. */
    runs = (int)min64(runs * width, 8);
    width = 1;
  }
  /* A block of narrow elements is over too soon to make up for copying a table. */
  int64_t blocks = space_points(k, &s->outputs) / ((int64_t)BLOCK_THREADS * width * runs);
  if (width >= 8 && blocks >= 4L * BLOCKS_PER_MULTIPROCESSOR * t->multiprocessors &&
      has_lookup_tables(k, s))
    runs = (int)max64(affordable_lanes(k, 32) / width, runs);
  return (gpu_tiling){BLOCK_THREADS, 1, .runs = runs, .width = width};
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t;
  int64_t total = sizes_space(s, "outputs", &s->schedule->outputs, s->extents);
  sizes_index(s, "total", total);
  s->blocks = ceil_div(total, (int64_t)tile->threads * tile->width * tile->runs);
}

static bool is_position(const kernel *k, const space *s, const value *index) {
  return index->kind == VALUE_SUM && !index->offset && index->addend_count == s->rank &&
         index_has_dense_strides(k, id_of(k, index), s);
}

void substitute_position(emitter *e, const space *points) {
  const kernel *k = e->source.kernel;
  FOR_VALUES (v, k) {
    if (is_position(k, points, v))
      emit_substitute(e, id_of(k, v), "position_of(runs[l / WIDTH], l % WIDTH)", true);
  }
}

void use_flat_runs(gpu_emitter *g, const char *count, const space *points, int width, bool ragged) {
  source_constant(&g->core.source, "WIDTH", width);
  use_runs(g, count, points, width, ragged);
  emit_coordinates(&g->core, points, "runs[l / WIDTH].at[l % WIDTH][$0]", true);
  g->alive = "runs[l / WIDTH].alive";
  g->filled = ragged ? "runs[l / WIDTH].filled" : NULL;
  g->all_filled = "all_filled(runs)";
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  source *src = &g->core.source;
  bool ragged = is_ragged(src->kernel, &src->schedule->outputs, tile->width);
  source_constant(src, "RUNS", tile->runs);
  source_constant(src, "RAGGED", ragged);
  prefetch_inputs(src, is_heavy(src->kernel, tile->width)); /* it slows a light kernel by 2% */
  source_describe(src, "%d x %d elements a thread", tile->runs, tile->width);
  substitute_position(&g->core, &src->schedule->outputs);
  use_flat_runs(g, "RUNS * WIDTH", &src->schedule->outputs, tile->width, ragged);
  emit_store_pass(&g->core, values_of_kind(src->kernel, VALUE_STORE), "body");
}

const gpu_skeleton gpu_elementwise = {"", embedded_cuda_elementwise, fit, size, fill};
