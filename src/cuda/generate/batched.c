/* Batches of small products, whose tiles lie in shared memory. */
#include "kernel/emit/batched.h"

#include "core/integers.h"
#include "cuda/generate/skeleton.h"

extern const char embedded_cuda_batched[];

enum {
  THREADS = 128,
  THREADS_AT_ONCE = 768, /* on a multiprocessor, which leaves a thread 80 registers */
  MAX_PASS_SIZE = 320,   /* of the code for all the lanes of a pass */
  MAX_PASS_LANES = 16,
};

/* Large tiles leave room for few blocks, which then get more threads. A solve needs all the
 * registers that it can get. */
static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  (void)k;
  int room = (int)max64(t->dynamic_bytes * 4L / 3 / s->batched.bytes, 1);
  int threads = room * THREADS * 2 > THREADS_AT_ONCE ? THREADS : 2 * THREADS;
  int blocks = (int)min64(room, THREADS_AT_ONCE / threads);
  FOR_TILES (each, &s->batched)
    blocks = each->kind == TILE_SOLVED ? 1 : blocks;
  return (gpu_tiling){threads, blocks, .dynamic_bytes = s->batched.bytes};
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t;
  (void)tile;
  size_batched(s);
}

/* The elements that one copy can take, if the pass only loads its tiles; or else 0. */
static int copy_width(const source *src, const tile_pass *pass) {
  const kernel *k = src->kernel;
  const batched *b = &src->schedule->batched;
  const struct pass_loop *inner = &pass->loops[pass->loop_count - 1];
  int width = pass->tiles && inner->axis != NO_LOOP_AXIS ? VECTOR_BYTES : 0;
  for (int i = 0; i < b->tile_count && width; i++) {
    const value *v = &k->values[b->tiles[i].value];
    if (!(pass->tiles >> i & 1))
      continue;
    int bytes = dtype_bytes(v->dtype);
    if (v->kind != VALUE_LOAD || v->operands[1] != NO_VALUE || bytes < 4 ||
        k->arrays[v->array].alignment < bytes)
      return 0;
    space along = {1, {inner->axis}};
    width = shared_power_of_two(k->extents[inner->axis] | b->tiles[i].padding,
                                (int)min64(width, VECTOR_BYTES / bytes));
    bool has_runs = access_is_contiguous(k, v, &along) && !src->schedule->options.scalar_access &&
                    inner->axis != b->instance_axis;
    width = has_runs ? access_alignment(k, v, &along, width) / bytes : 1;
  }
  return width;
}

static void request_copies(emitter *e, const tile_pass *pass, int width) {
  const batched *b = &e->source.schedule->batched;
  for (int i = 0; i < b->tile_count; i++) {
    const value *load = &e->source.kernel->values[b->tiles[i].value];
    if (pass->tiles >> i & 1)
      emit_statement(e, load->operands[0], NO_VALUE,
                     "if (IS_POINT(l)) start_copy<%d>(&TILE%d(RAW_POINT(l) * %d), %s + $0);",
                     width * dtype_bytes(load->dtype), i, width,
                     source_binding(&e->source, load).chars);
  }
}

static int lanes_of(const kernel *k, const tile_pass *pass, int64_t points, int64_t threads) {
  int64_t size = 1;
  FOR_VALUES_IN (v, k, &pass->needed)
    size += gpu_value_size(k, v);
  int64_t most = affordable_lanes(k, 2) == 1 ? 1 : clamp64(MAX_PASS_SIZE / size, 1, MAX_PASS_LANES);
  return (int)ceil_div(points, ceil_div(points, most * threads) * threads);
}

static void write_pass(emitter *e, const tile_pass *pass, text *out) {
  gpu_emitter *g = (gpu_emitter *)e;
  int copied = copy_width(&e->source, pass), width = copied ? copied : 1;
  int64_t points = pass->points / width, inside = 1;
  snippet lanes = snippet_printf(
      "%d", lanes_of(e->source.kernel, pass, points, tiling_of(e->source.schedule)->threads));
  snippet alive = {"IS_POINT(l)"};
  for (int i = pass->loop_count - 1; i >= 0; inside *= pass->loops[i--].extent) {
    const struct pass_loop *loop = &pass->loops[i];
    snippet counter = snippet_printf("POINT(l) * %d", width);
    if (pass->loop_count > 1) /* unsigned numbers divide faster */
      counter = snippet_printf("(u32)%s / %d", counter.chars, (int)inside);
    counter = i ? snippet_printf("%s %% %d", counter.chars, (int)loop->extent) : counter;
    emit_coordinate(e, loop->axis, counter.chars, true);
    if (loop->instance_points)
      alive = snippet_printf("IS_POINT(l) && %s >= repeated * %d", counter.chars,
                             (int)loop->instance_points);
  }
  use_runs(g, lanes.chars, &(space){0}, 1, false);
  g->alive = alive.chars;
  e->lanes.owner = "threadIdx.x == 0";
  text_printf(out,
              "ROLLED for (int start = 0, points = %d; start < points; start += %s * THREADS)\n",
              (int)points, lanes.chars);
  emit_add_size(e, 0, 2L * pass->loop_count);
  if (copied)
    request_copies(e, pass, width);
  else
    request_tile_pass(e, pass, "IS_POINT(l)", "RAW_POINT(l)");
  emit_pass(e, out);
}

static void write_tile(emitter *e, const tile *t, text *out) {
  if (t->kind == TILE_SOLVED)
    write_solved(e, t, "threadIdx.x", tiling_of(e->source.schedule)->threads, out);
  else
    write_batched_product(e, t, out);
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  (void)tile;
  emit_batched(&g->core, &(batched_methods){write_pass, write_tile, "end_phase();\n"});
}

const gpu_skeleton gpu_batched = {"", embedded_cuda_batched, fit, size, fill};
