/* Kernels whose points are patches of results. Accesses that lie a few elements apart are written
 * as constant steps from one pointer, and move in aligned pieces of up to 16 bytes. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/index.h"

extern const char embedded_cuda_patches[];

enum { MAX_RUN = 64, MIN_TRADED_STORES = 5, MAX_TRADED_BYTES = 256 };

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  (void)t, (void)s;
  return (gpu_tiling){BLOCKED_THREADS, .min_blocks = widest_element(k) <= 4 ? 4 : 2};
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t;
  int64_t total = sizes_space(s, "outputs", &s->schedule->outputs, s->extents);
  sizes_index(s, "total", total);
  s->blocks = ceil_div(total, tile->threads);
}

/* In elements: what divides the access's address in every thread, but for the index's constant. */
static int piece_of(const kernel *k, const value *access) {
  int bytes = dtype_bytes(access->dtype);
  return access_step_alignment(k, access, &(space){0}, VECTOR_BYTES / bytes) / bytes;
}

/* The stores to the elements that follow one another from the lowest of those near `store`. */
static int find_run(const kernel *k, const value *store, const value_set *done, const value **run) {
  const value *near[2 * MAX_RUN] = {NULL};
  int64_t step;
  FOR_VALUES (v, k) {
    if (!set_has(done, id_of(k, v)) && is_near(k, store, v, &step) && abs64(step) < MAX_RUN)
      near[MAX_RUN + step] = v;
  }
  int first = MAX_RUN, count = 0;
  while (near[first - 1])
    first--;
  for (; count < MAX_RUN && near[first + count]; count++)
    run[count] = near[first + count];
  return count;
}

/* Whether a thread's run takes many narrow stores, and ends where the next thread's starts. */
static bool gains_from_trading(const source *src, const value *store, int count, int piece) {
  const space *outputs = &src->schedule->outputs;
  return outputs->rank == 1 && access_stride(src->kernel, store, space_inner(outputs)) == count &&
         piece * dtype_bytes(store->dtype) < VECTOR_BYTES && count / piece >= MIN_TRADED_STORES &&
         stored_bytes(src->kernel) <= MAX_TRADED_BYTES;
}

static void gather_stores(emitter *e, const value *store, value_set *done, text *before,
                          text *after) {
  const kernel *k = e->source.kernel;
  const value *run[MAX_RUN] = {store};
  int count = find_run(k, store, done, run), id = id_of(k, store), index = run[0]->operands[0];
  int piece = shared_power_of_two(count | linear_of(k, index).offset, piece_of(k, store));
  const char *type = stored_type(store->dtype);
  text_printf(before, "%s *to%d, run%d[%d];\n", type, id, id, count);
  emit_statement(e, index, NO_VALUE, "to%d = %s + $0;", id,
                 source_binding(&e->source, store).chars);
  for (int i = 0; i < count; i++) {
    set_add(done, id_of(k, run[i]));
    emit_statement(e, run[i]->operands[1], NO_VALUE, "run%d[%d] = $0;", id, i);
  }
  bool trades = gains_from_trading(&e->source, store, count, piece);
  text_printf(after, "%s<%d, %d>(to%d, run%d%s);\n", trades ? "store_with_warp" : "store_run",
              count, piece * dtype_bytes(store->dtype), id, id,
              trades ? ", a.total - position" : "");
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  (void)tile;
  emitter *e = &g->core;
  source *src = &e->source;
  const kernel *k = src->kernel;
  text *addresses = source_hole(src, "addresses"), *body = source_hole(src, "body"), last = {0};
  prefetch_inputs(src, kernel_cost(k) >= HEAVY_RUN_WORK);
  value_set done = {0}, loads = values_of_kind(k, VALUE_LOAD);
  use_runs(g, "1", &src->schedule->outputs, 1, false);
  emit_coordinates(e, &src->schedule->outputs, "at[$0]", false);
  share_loads(g, &loads, 1, addresses);
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE)
    if (!set_has(&done, id_of(k, v)))
      gather_stores(e, v, &done, body, &last);
  emit_pass(e, body);
  text_add(body, text_string(&last));
  body->failed |= last.failed;
  text_free(&last);
  source_describe(src, "%d results a thread", count_of_kind(k, VALUE_STORE));
}

const gpu_skeleton gpu_patches = {"", embedded_cuda_patches, fit, size, fill};
