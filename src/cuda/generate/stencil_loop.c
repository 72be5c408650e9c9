/* Stencil loops: several steps in registers, for each pass over memory. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/emit/stencils.h"

extern const char embedded_cuda_stencil_loop[];

/* Estimated from an H200's rates and from the compiler's output. Work is in instructions. */
enum {
  BYTE_WORK = 7,
  MIN_MULTIPROCESSOR_BYTES = 256 << 10, /* a smaller grid stays in L2, and gives too few warps */
  THREAD_COLUMNS = 4,
  LINE_COLUMN_BYTES = 64, /* of a thread, where the grid is one line */
  TILE_ROWS = 32,
  AHEAD_PLANES = 1,     /* whose loads are under way */
  SPARE_REGISTERS = 32, /* for addresses and the values within a step */
  MAX_REGISTERS = 168,  /* which leaves three warps to each scheduler */
  FEW_REGISTERS = 128,  /* and this four */
  MAX_BLOCK_REGISTERS = 240,
  STALLED_WARPS = 4, /* so few leave a multiprocessor idle half the time */
  MATH_WORK = 16,    /* of a function such as sin, beyond its cost in the op table */
};

static int threads_of(const stencil *s) {
  return WARP_THREADS * (s->axes[ROW] == NO_LOOP_AXIS ? 1 : TILE_ROWS / s->rows);
}

static int words_of(const field *f) { return (int)ceil_div(dtype_bytes(f->dtype), 4); }

/* The points around a thread's own that its neighbours send it, for each plane. */
static int received_points(const stencil *s, const field *f) {
  return 2 * f->reach[ROW] * s->columns +
         2 * f->reach[COLUMN] * (s->rows + (f->has_corners ? 2 * f->reach[ROW] : 0));
}

static int registers_of(const stencil *s) {
  int registers = SPARE_REGISTERS, points = s->rows * s->columns;
  FOR_FIELDS (f, s) {
    int kept = (s->reach[PLANE] - f->oldest_plane) * points +
               (f->last_side_plane - f->first_side_plane) * received_points(s, f);
    registers +=
        words_of(f) * (s->depth * kept + (AHEAD_PLANES + 1) * points + received_points(s, f));
  }
  return registers;
}

static int shared_bytes_of(const stencil *s) {
  int bytes = 0;
  FOR_FIELDS (f, s)
    bytes += (2 + s->depth % 2) * dtype_bytes(f->dtype) * s->columns *
             (int)max64(2 * (int64_t)f->reach[ROW] * threads_of(s), 1);
  return bytes;
}

/* The columns that move as one access. */
static int run_of(const stencil *s) {
  return shared_power_of_two(s->extents[COLUMN], THREAD_COLUMNS);
}

/* Whether enough tiles lie in the interior to pay for a second copy of the code. */
static bool splits_walks(const schedule *s) {
  double share = s->interior.value_count > 0;
  for (int axis = 0; axis < GRID_AXES; axis++) {
    int own = s->stencil.axes[axis];
    int64_t tiles = ceil_div(s->stencil.extents[axis], s->stencil.sides[axis]);
    if (own != NO_LOOP_AXIS && s->box.length[own] < s->stencil.extents[axis])
      share *= (double)max64(tiles - 2, 0) / (double)tiles;
  }
  return share > 0.5;
}

static int math_calls(const kernel *k) {
  int calls = 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_OP)
    calls += v->axes && op_is(v->op, v->dtype, MATH);
  return calls;
}

/* Of one step at one point. A shuffle takes as long as two other instructions, and so does an op on
 * 8 bytes. */
static double work_of(const stencil *s, const kernel *k) {
  double work = (stencil_work(s, k) + MATH_WORK * math_calls(k)) * (widest_element(k) > 4 ? 2 : 1);
  FOR_FIELDS (f, s)
    work += 2.0 * words_of(f) * received_points(s, f) / (s->rows * s->columns);
  return work;
}

static const kernel *inside_of(const schedule *s, const kernel *k) {
  return s->interior.value_count ? &s->interior : k;
}

/* Of one step at one point, as the emitter will count it. A tap is only a register. */
static int64_t size_of_step(const stencil *s, const kernel *k) {
  int64_t size = 0;
  FOR_VALUES (v, k)
    if (v->axes && v->kind != VALUE_STORE && !is_index(v))
      size += field_number(s, v) >= 0 ? 1 : gpu_value_size(k, v);
  return size;
}

static bool is_short(const schedule *s, const kernel *k, int unrolled) {
  const stencil *grid = &s->stencil;
  int64_t guarded = size_of_step(grid, k);
  int64_t size =
      splits_walks(s) ? unrolled * size_of_step(grid, &s->interior) + guarded : unrolled * guarded;
  return size * grid->depth * grid->rows * grid->columns <= MAX_CODE_SIZE;
}

static int unrolled_planes(const schedule *s, const kernel *k) {
  int planes = 2 * s->stencil.reach[PLANE] + 1;
  return is_short(s, k, planes) ? planes : 1;
}

static double tile_with_rows(const gpu_target *t, const kernel *k, schedule *plan, int rows) {
  stencil *s = &plan->stencil;
  s->rows = rows;
  int threads = threads_of(s), registers = registers_of(s);
  const int64_t spans[] = {0, threads / WARP_THREADS * rows, WARP_THREADS * s->columns};
  for (int axis = 0; axis < GRID_AXES; axis++) {
    s->halo[axis] =
        (int)round_up((int64_t)s->depth * s->reach[axis], axis == COLUMN ? run_of(s) : 1);
    s->sides[axis] = spans[axis] - 2 * (int64_t)s->halo[axis];
    if (s->halo[axis] > s->extents[axis] || (axis != PLANE && s->sides[axis] <= 0))
      return 0;
  }
  int most = threads == WARP_THREADS
                 ? MAX_REGISTERS
                 : (int)min64(MAX_BLOCK_REGISTERS, MULTIPROCESSOR_REGISTERS / threads);
  if (s->reach[ROW] > rows || registers > most || shared_bytes_of(s) > MAX_SHARED_BYTES)
    return 0;
  int together = MULTIPROCESSOR_REGISTERS / (registers * threads);
  choose_planes(s, (double)t->multiprocessors * together);
  if (!is_short(plan, k, 1))
    return 0;

  const kernel *inside = inside_of(plan, k);
  double moving = stencil_bytes(s, k) * BYTE_WORK,
         work = work_of(s, splits_walks(plan) ? inside : k);
  if (unrolled_planes(plan, k) < 2 * s->reach[PLANE] + 1) /* the planes move between registers */
    work += 2 * s->reach[PLANE] * s->field_count;
  work *= 1 + (double)STALLED_WARPS * WARP_THREADS / (together * threads);
  double overlap = stencil_overlap(s, spans[ROW], spans[COLUMN]);
  /* Half of what neighbours share comes from L2, where lone elements take longer than runs. */
  double pass = overlapped_work(moving * (3 + overlap) / 4 * (run_of(s) > 1 ? 1 : 1.5),
                                overlap * (s->depth * work + 2 * s->field_count));
  double single = work_of(s, inside);
  return (moving > single ? moving : single) * s->depth / pass;
}

double gpu_tile_stencil(const target *base, const kernel *k, schedule *plan) {
  const gpu_target *t = (const gpu_target *)base;
  stencil *s = &plan->stencil;
  if (stencil_bytes(s, k) * (double)kernel_points(k, all_axes(k)) <
      (double)t->multiprocessors * MIN_MULTIPROCESSOR_BYTES)
    return 0;
  s->columns = THREAD_COLUMNS;
  if (s->axes[PLANE] == NO_LOOP_AXIS)
    s->columns =
        (int)clamp64(LINE_COLUMN_BYTES / widest_element(k), THREAD_COLUMNS, 4 * THREAD_COLUMNS) /
        (run_of(s) == 1 && widest_element(k) <= 8 ? 2 : 1);
  if (s->axes[ROW] == NO_LOOP_AXIS)
    return tile_with_rows(t, k, plan, 1);
  double shallow = tile_with_rows(t, k, plan, 2), tall = tile_with_rows(t, k, plan, 4);
  return tall >= shallow ? tall : tile_with_rows(t, k, plan, 2);
}

/* The form with guards is rare, and may spill rather than cost the other its occupancy. */
static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  (void)t, (void)k;
  int threads = threads_of(&s->stencil), registers = registers_of(&s->stencil);
  int allowed = registers <= FEW_REGISTERS - SPARE_REGISTERS / 2 ? FEW_REGISTERS : MAX_REGISTERS;
  bool is_limited = threads == WARP_THREADS && registers <= MAX_REGISTERS - SPARE_REGISTERS / 2;
  return (gpu_tiling){threads, is_limited ? MULTIPROCESSOR_REGISTERS / (allowed * threads) : 1,
                      .shared_bytes = shared_bytes_of(&s->stencil)};
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  (void)t, (void)tile;
  size_stencil(s);
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  static const char *const coordinates[] = {"plane", "at.rows[l / COLUMNS]",
                                            "at.columns[l % COLUMNS]"};
  (void)tile;
  source *src = &g->core.source;
  const stencil *s = &src->schedule->stencil;
  define_stencil(src);
  source_constant(src, "ROWS", s->rows);
  source_constant(src, "COLUMNS", s->columns);
  source_constant(src, "RUN", run_of(s));
  source_constant(src, "AHEAD", s->axes[PLANE] != NO_LOOP_AXIS ? AHEAD_PLANES : 1);
  bool splits = splits_walks(src->schedule);
  int unrolled = unrolled_planes(src->schedule, src->kernel);
  source_constant(src, "SPLITS_WALKS", splits);
  source_constant(src, "UNROLLED", unrolled);
  use_runs(g, "ROWS * COLUMNS", &(space){0}, 1, false);
  g->core.copies = s->depth * (splits ? 1 : unrolled);
  emit_stencil_steps(&g->core, coordinates, 1 << ROW | 1 << COLUMN,
                     splits ? s->depth * unrolled : 0);
}

const gpu_skeleton gpu_stencil_loop = {"", embedded_cuda_stencil_loop, fit, size, fill};
