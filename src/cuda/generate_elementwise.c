/* Elementwise kernels: 16 bytes a thread, and several rows a thread where rows share loads. */
#include "core/integers.h"
#include "cuda/generate.h"

extern const char embedded_cuda_elementwise[];

enum { MIN_BLOCKED_POINTS = 1 << 14, MAX_BLOCKED_ROWS = 8 };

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
static int choose_row_axis(const kernel *k, const schedule *s) {
  int inner = space_inner(&s->outputs);
  if (s->options.scalar_access || s->outputs.rank < 2 || k->extents[inner] < WARP_THREADS ||
      space_points(k, &s->outputs) < MIN_BLOCKED_POINTS)
    return NO_LOOP_AXIS;
  int rows = s->outputs.axes[s->outputs.rank - 2], shared_work = 0;
  bool is_stencil = false;
  FOR_VALUES (v, k) {
    bool is_load = v->kind == VALUE_LOAD, is_strided = is_load && access_stride(k, v, inner) > 1;
    if (is_strided && k->extents[access_inner_axis(k, v)] <= MAX_BLOCKED_ROWS)
      return access_inner_axis(k, v); /* interleaved channels: take them all */
    if (varies_along(v, inner) && !varies_along(v, rows))
      shared_work += is_strided ? 8 : v->kind == VALUE_OP ? op_table[v->op].cost : 0;
    is_stencil |= is_load && varies_along(v, rows) && has_neighbour(k, s, v, rows);
  }
  bool pays = is_stencil || shared_work >= 16;
  return pays && k->extents[rows] >= MAX_BLOCKED_ROWS ? rows : NO_LOOP_AXIS;
}

/* Narrow inputs need several runs a thread to keep enough bytes in flight. */
static int runs_to_fill_a_vector(const kernel *k, const schedule *s, int width) {
  int loaded = 0;
  FOR_VALUES (v, k) {
    if (v->kind == VALUE_LOAD && v->axes == space_axes(&s->outputs))
      loaded += width * dtype_bytes(v->dtype);
  }
  if (s->options.scalar_access)
    return 1;
  return loaded ? (int)min64(ceil_power_of_two(ceil_div(VECTOR_BYTES, loaded)), 4) : 1;
}

skeleton generate_elementwise(emitter *e) {
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  int inner = space_inner(&s->outputs), row_axis = choose_row_axis(k, s);
  int width = run_width(e, inner, NULL), runs;
  int64_t tile[MAX_AXES] = {0};
  if (row_axis != NO_LOOP_AXIS) {
    width = shared_power_of_two(k->extents[inner], width);
    runs = k->extents[row_axis] <= MAX_BLOCKED_ROWS ? (int)k->extents[row_axis]
           : width >= 4                             ? 4
                                                    : MAX_BLOCKED_ROWS;
    runs = (int)min64(runs, max64(1, affordable_lanes(e, 128) / width));
    tile[row_axis] = runs;
    source_constant(src, "ROW_AXIS", space_place(&s->outputs, row_axis));
    source_argument(src, "rows", k->extents[row_axis]);
  } else {
    width = space_points(k, &s->outputs) < width ? 1 : width;
    runs = affordable_lanes(e, width * runs_to_fill_a_vector(k, s, width)) / width;
  }
  bool ragged = is_ragged(e, &s->outputs, width);
  int64_t total = source_space(src, "outputs", &s->outputs, tile);
  source_argument(src, "total", total);
  source_constant(src, "WIDTH", width);
  source_constant(src, "RUNS", runs);
  source_constant(src, "RAGGED", ragged);
  int64_t per_block = (int64_t)BLOCK_THREADS * width * (row_axis == NO_LOOP_AXIS ? runs : 1);
  use_grid(e, ceil_div(total, per_block), BLOCK_THREADS, BLOCK_THREADS, 1);
  source_describe(src, "%d x %d elements a thread", runs, width);

  use_runs(e, "RUNS * WIDTH", &s->outputs, width, ragged);
  emit_coordinates(e, &s->outputs, "runs[l / WIDTH].at[l % WIDTH][$0]", true);
  e->lanes.alive = "runs[l / WIDTH].alive";
  e->lanes.filled = ragged ? "runs[l / WIDTH].filled" : NULL;
  e->lanes.all_filled = "all_filled(runs)";
  emit_wish_stores(e);
  emit_pass(e, source_hole(src, "body"));
  return (skeleton){row_axis == NO_LOOP_AXIS ? "elementwise" : "blocked", "",
                    embedded_cuda_elementwise};
}
