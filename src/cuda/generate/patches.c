/* Kernels whose points are patches of results. Accesses that lie a few elements apart are written
 * as constant steps from one pointer, and move in aligned pieces of up to 16 bytes. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/index.h"

extern const char embedded_cuda_patches[];

enum { MAX_RUN = 64, MIN_TRADED_STORES = 5, MAX_TRADED_BYTES = 256 };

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

/* The stores to elements that follow one another, and how many of those move as one. */
typedef struct store_run {
  const value *stores[MAX_RUN];
  int count, piece;
} store_run;

static store_run take_run(const kernel *k, const value *store, value_set *done) {
  store_run run = {.stores = {store}};
  run.count = find_run(k, store, done, run.stores);
  run.piece = shared_power_of_two(run.count | linear_of(k, run.stores[0]->operands[0]).offset,
                                  piece_of(k, store));
  for (int i = 0; i < run.count; i++)
    set_add(done, id_of(k, run.stores[i]));
  return run;
}

/* Whether the run ends where the next thread's starts, and would be stored badly on its own: across
 * the warp's axis, in many narrow parts, or in more than an aligned row would take. */
static bool gains_from_trading(const kernel *k, const schedule *s, const store_run *run) {
  int index = run->stores[0]->operands[0], bytes = dtype_bytes(run->stores[0]->dtype);
  int parts = run->count / run->piece;
  if (!s->outputs.rank || index_scale(k, index, s->inner_axis) != run->count ||
      !index_is_affine(k, index, axis_bit(s->inner_axis)) || stored_bytes(k) > MAX_TRADED_BYTES)
    return false;
  if (s->cross_axis != NO_LOOP_AXIS)
    return run->count > 1 && ceil_power_of_two(run->count) == run->count;
  if (parts > 1 && run->piece * bytes == VECTOR_BYTES) /* each would fill half of its sectors */
    return true;
  return run->piece < shared_power_of_two(run->count, VECTOR_BYTES / bytes)
             ? parts > 2
             : run->piece * bytes < VECTOR_BYTES && parts >= MIN_TRADED_STORES;
}

static bool trades(const kernel *k, const schedule *s) {
  value_set done = {0};
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE) {
    if (set_has(&done, id_of(k, v)))
      continue;
    store_run run = take_run(k, v, &done);
    if (gains_from_trading(k, s, &run))
      return true;
  }
  return false;
}

/* The most threads of a warp that can go together along a row, with few left idle at its end. */
static int group_along(int64_t row) {
  int group = WARP_THREADS;
  while (group > WARP_THREADS / 4 && 8 * round_up(row, group) > 9 * row)
    group /= 2;
  return group;
}

/* With so little to move, small blocks would end faster than the card can start them. */
static bool is_brief(const kernel *k) {
  int bytes = 0;
  FOR_VALUES (v, k)
    bytes += is_access(v) && v->axes == all_axes(k) ? dtype_bytes(v->dtype) : 0;
  return bytes <= 3 * VECTOR_BYTES;
}

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  (void)t;
  int threads = is_brief(k) ? BLOCK_THREADS : BLOCKED_THREADS;
  int registers = widest_element(k) <= 4 ? 128 : 256;
  gpu_tiling tile = {threads, MULTIPROCESSOR_REGISTERS / (registers * threads), .inner_side = 1,
                     .cross_side = 1};
  if (s->cross_axis != NO_LOOP_AXIS) {
    tile.cross_side = trades(k, s) ? 8 : 4;
    tile.inner_side = threads / tile.cross_side;
  } else if (trades(k, s)) {
    tile.inner_side = group_along(k->extents[s->inner_axis]);
  }
  return tile;
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t;
  const schedule *plan = s->schedule;
  int64_t extents[MAX_AXES];
  memcpy(extents, s->extents, (size_t)plan->outputs.rank * sizeof *extents);
  if (tile->inner_side > 1) {
    sizes_index(s, "inner_extent", extents[plan->inner_axis]);
    extents[plan->inner_axis] = ceil_div(extents[plan->inner_axis], tile->inner_side);
  }
  if (tile->cross_side > 1) {
    sizes_index(s, "cross_extent", extents[plan->cross_axis]);
    extents[plan->cross_axis] = ceil_div(extents[plan->cross_axis], tile->cross_side);
  }
  int64_t tiles = sizes_space(s, "outputs", &plan->outputs, extents);
  sizes_index(s, "tiles", tiles);
  s->blocks = ceil_div(tiles, tile->threads / tile->inner_side / tile->cross_side);
}

/* The code that comes before a patch's results, after them, and after the block's barrier. */
typedef struct store_code {
  text *before, after, last;
} store_code;

static void gather_stores(emitter *e, const store_run *run, store_code *code) {
  source *src = &e->source;
  const value *first = run->stores[0];
  const char *type = stored_type(first->dtype);
  int id = id_of(src->kernel, first), count = run->count;
  snippet array = source_binding(src, first);
  text_printf(code->before, "index_t to%d;\n%s run%d[%d];\n", id, type, id, count);
  emit_statement(e, first->operands[0], NO_VALUE, "to%d = $0;", id);
  for (int i = 0; i < count; i++)
    emit_statement(e, run->stores[i]->operands[1], NO_VALUE, "run%d[%d] = $0;", id, i);
  if (!gains_from_trading(src->kernel, src->schedule, run)) {
    text_printf(&code->after, "if (p.alive)\n  store_run<%d, %d>(%s + to%d, run%d);\n", count,
                run->piece * dtype_bytes(first->dtype), array.chars, id, id);
  } else if (src->schedule->cross_axis == NO_LOOP_AXIS) {
    text_printf(&code->after, "store%s_with_warp<%d, GROUP>(%s, to%d, run%d, p.members * %d);\n",
                run->piece * dtype_bytes(first->dtype) == VECTOR_BYTES ? "_vectors" : "", count,
                array.chars, id, id, count);
  } else {
    text_printf(&code->after, "__shared__ traded_rows<%s, %d> rows%d;\n", type, count, id);
    text_printf(&code->after, "put_in_row(rows%d, p, to%d, run%d);\n", id, id, id);
    text_printf(&code->last, "store_rows<%d>(rows%d, %s);\n",
                run->piece * dtype_bytes(first->dtype), id, array.chars);
  }
}

static void move_text(text *from, text *to) {
  text_add(to, text_string(from));
  to->failed |= from->failed;
  text_free(from);
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  emitter *e = &g->core;
  source *src = &e->source;
  const kernel *k = src->kernel;
  text *addresses = source_hole(src, "addresses"), *body = source_hole(src, "body");
  source_constant(src, "GROUP", tile->inner_side);
  source_constant(src, "CROSS_SIDE", tile->cross_side);
  source_constant(src, "TRADES", trades(k, src->schedule));
  if (trades(k, src->schedule))
    use_unaligned_runs(src);
  use_runs(g, "1", &src->schedule->outputs, 1, false);
  prefetch_inputs(src, kernel_cost(k) >= HEAVY_RUN_WORK && tile->cross_side == 1);
  value_set done = {0}, loads = values_of_kind(k, VALUE_LOAD);
  emit_coordinates(e, &src->schedule->outputs, "p.at[$0]", false);
  share_loads(g, &loads, 1, addresses);
  store_code code = {.before = body};
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE) {
    if (set_has(&done, id_of(k, v)))
      continue;
    store_run run = take_run(k, v, &done);
    gather_stores(e, &run, &code);
  }
  emit_pass(e, body);
  move_text(&code.after, body);
  text_add(body, code.last.chars.count ? "__syncthreads();\n" : "");
  move_text(&code.last, body);
  source_describe(src, "%d results a thread", count_of_kind(k, VALUE_STORE));
}

const gpu_skeleton gpu_patches = {"", embedded_cuda_patches, fit, size, fill};
