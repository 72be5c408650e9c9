/* Elementwise kernels: 16 bytes a thread, and several rows a thread where rows share loads. */
#include "core/integers.h"
#include "cuda/generate/generate.h"

extern const char embedded_cuda_elementwise[], embedded_cuda_blocked[];

enum { MIN_BLOCKED_POINTS = 1 << 14, MAX_BLOCKED_ROWS = 8, BLOCKED_THREADS = 128, HEAVY_COST = 48 };

static bool varies_along(const value *v, int axis) { return v->axes & axis_bit(axis); }

/* Whether the two read one array in different rows. Slices of a window are arrays of their own, and
 * show only by their equal steps through rows that are longer than the result's. */
static bool are_neighbours(const kernel *k, const schedule *s, const value *a, const value *b,
                           int row_axis) {
  int64_t distance;
  bool in_step = index_distance(k, a->operands[0], b->operands[0], &distance);
  if (a->constant != b->constant)
    return in_step && !access_is_contiguous(k, a, &s->outputs) &&
           a->axes == space_axes(&s->outputs);
  return a->axes == b->axes && (!in_step || 2 * abs64(distance) > access_stride(k, a, row_axis));
}

static bool has_neighbour(const kernel *k, const schedule *s, const value *load, int row_axis) {
  for (const value *other = k->values; other < load; other++)
    if (other->kind == VALUE_LOAD && are_neighbours(k, s, load, other, row_axis))
      return true;
  return false;
}

/* The axis along which one thread should take several rows, or NO_LOOP_AXIS. */
static int choose_row_axis(const kernel *k, const schedule *s, bool *is_stencil) {
  int inner = space_inner(&s->outputs);
  if (s->options.scalar_access || s->outputs.rank < 2 || k->extents[inner] < WARP_THREADS ||
      space_points(k, &s->outputs) < MIN_BLOCKED_POINTS)
    return NO_LOOP_AXIS;
  int rows = s->outputs.axes[s->outputs.rank - 2], shared_work = 0;

  FOR_VALUES (v, k) {
    bool is_load = v->kind == VALUE_LOAD, is_strided = is_load && access_stride(k, v, inner) > 1;
    if (is_strided && k->extents[access_inner_axis(k, v)] <= MAX_BLOCKED_ROWS)
      return access_inner_axis(k, v); /* interleaved channels: take them all */
    if (varies_along(v, inner) && !varies_along(v, rows))
      shared_work += is_strided ? 8 : is_load ? 6 : v->kind == VALUE_OP ? op_table[v->op].cost : 0;
    *is_stencil |=
        is_load && varies_along(v, rows) && varies_along(v, inner) && has_neighbour(k, s, v, rows);
  }
  bool pays = *is_stencil || shared_work >= 16;
  return pays && k->extents[rows] >= MAX_BLOCKED_ROWS ? rows : NO_LOOP_AXIS;
}

static bool is_heavy(const kernel *k, int width) {
  return kernel_cost(k) * width >= 4L * HEAVY_COST;
}

/* Narrow inputs need several runs a thread to keep enough bytes in flight. With no large input, a
 * light thread must store two vectors, or blocks end faster than the card can start them. */
static int runs_per_thread(const kernel *k, const schedule *s, int width) {
  int loaded = 0, stored = 0;
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_LOAD && v->axes == space_axes(&s->outputs))
      loaded += width * dtype_bytes(v->dtype);
    if (v->kind == VALUE_STORE)
      stored += width * dtype_bytes(v->dtype);
  }
  if (s->options.scalar_access || (!loaded && is_heavy(k, width)))
    return 1;
  int64_t runs =
      loaded ? ceil_div(VECTOR_BYTES, loaded) : ceil_div(2L * VECTOR_BYTES, max64(stored, 1));
  return (int)min64(ceil_power_of_two(runs), 4);
}

static bool is_position(const kernel *k, const space *s, const value *index) {
  return index->kind == VALUE_SUM && !index->constant && index->addend_count == s->rank &&
         index_has_dense_strides(k, id_of(k, index), s);
}

/* A dense array's index is the thread's position, so its load need not wait for the divisions. */
static void provide_position(emitter *e) {
  const kernel *k = e->source.kernel;
  FOR_VALUES (v, k) {
    if (is_position(k, &e->source.schedule->outputs, v))
      emit_provide(e, id_of(k, v), "position_of(runs[l / WIDTH], l % WIDTH)", true);
  }
}

static void emit_body(emitter *e, const char *count, int width, bool ragged) {
  const space *outputs = &e->source.schedule->outputs;
  source_constant(&e->source, "WIDTH", width);
  use_runs(e, count, outputs, width, ragged);
  emit_coordinates(e, outputs, "runs[l / WIDTH].at[l % WIDTH][$0]", true);
  e->lanes.alive = "runs[l / WIDTH].alive";
  e->lanes.filled = ragged ? "runs[l / WIDTH].filled" : NULL;
  e->lanes.all_filled = "all_filled(runs)";
  emit_wish_stores(e);
  emit_pass(e, source_hole(&e->source, "body"));
}

static skeleton generate_blocked(emitter *e, int row_axis, bool is_stencil) {
  source *src = &e->source;
  const kernel *k = src->kernel;
  const space *outputs = &src->schedule->outputs;
  int inner = space_inner(outputs), widest = run_width(e, inner, NULL);
  int64_t length = k->extents[inner];
  int width = shared_power_of_two(length, widest);
  int columns = is_stencil || length < 32L * WARP_THREADS ? 1 : (int)min64(widest / width, 4);
  int rows = k->extents[row_axis] <= MAX_BLOCKED_ROWS ? (int)k->extents[row_axis]
             : width * columns >= 4                   ? 4
                                                      : MAX_BLOCKED_ROWS;
  rows = (int)clamp64(affordable_lanes(e, 128) / (width * columns), 1, rows);

  int64_t extents[MAX_AXES];
  memcpy(extents, k->extents, sizeof extents);
  extents[row_axis] = ceil_div(k->extents[row_axis], rows);
  if (columns > 1)
    extents[inner] = round_up(ceil_div(length, columns), (int64_t)WARP_THREADS * width);
  int64_t total = source_space(src, "outputs", outputs, extents);
  source_argument(src, "total", total);
  source_argument(src, "rows", k->extents[row_axis]);
  source_argument(src, "columns", length);
  source_constant(src, "ROW_AXIS", space_place(outputs, row_axis));
  source_constant(src, "ROWS", rows);
  source_constant(src, "COLUMNS", columns);
  use_grid(e, ceil_div(total, (int64_t)BLOCKED_THREADS * width), BLOCKED_THREADS, 1);
  source_describe(src, "%d rows x %d elements a thread", rows, columns * width);
  text *stencils = source_hole(src, "stencils");
  if (columns == 1)
    share_stencil_loads(e, row_axis, width, stencils);
  emit_body(e, "ROWS * COLUMNS * WIDTH", width, false);
  return (skeleton){"blocked", "", embedded_cuda_blocked};
}

skeleton generate_elementwise(emitter *e) {
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  bool is_stencil = false;
  int row_axis = choose_row_axis(k, s, &is_stencil);
  if (row_axis != NO_LOOP_AXIS)
    return generate_blocked(e, row_axis, is_stencil);

  int64_t total = source_space(src, "outputs", &s->outputs, k->extents);
  int width = run_width(e, space_inner(&s->outputs), NULL);
  width = total < width ? 1 : width;
  int runs = affordable_lanes(e, width * runs_per_thread(k, s, width)) / width;
  bool ragged = is_ragged(e, &s->outputs, width);
  source_argument(src, "total", total);
  source_constant(src, "RUNS", runs);
  source_constant(src, "RAGGED", ragged);
  use_grid(e, ceil_div(total, (int64_t)BLOCK_THREADS * width * runs), BLOCK_THREADS, 1);
  text *prefetch = source_hole(src, "prefetch");
  if (is_heavy(k, width)) /* it slows a light kernel by 2% */
    prefetch_inputs(e, prefetch);
  source_describe(src, "%d x %d elements a thread", runs, width);
  provide_position(e);
  emit_body(e, "RUNS * WIDTH", width, ragged);
  return (skeleton){"elementwise", "", embedded_cuda_elementwise};
}
