/* Stencil loops: several steps in the cache, for each pass over memory. */
#include "core/integers.h"
#include "cpu/generate/skeleton.h"
#include "kernel/emit/stencils.h"

extern const char embedded_cpu_stencil_loop[];

/* Checked on one core of an EPYC. Work is in ops on 4 bytes. */
enum {
  BYTE_WORK = 5,
  THREAD_CACHE_BYTES = 2 << 20, /* single steps on a smaller grid do not wait for memory */
  RING_BYTES = 512 << 10,       /* of a thread, for all the fields and steps */
  TILE_ROW_BYTES = 4 << 10,
  MIN_TILE_ROWS = 16,
  ROW_WORK = 1024, /* of starting a row */
};

/* Sizes of the skeleton's own code. */
enum { WALK_SIZE = 1200, FIELD_SIZE = 300 };

static int narrowest_bytes(const stencil *s) {
  int bytes = 8;
  FOR_FIELDS (f, s)
    bytes = (int)min64(bytes, dtype_bytes(f->dtype));
  return bytes;
}

/* The lanes of the widest vector. */
static int vector_of(const stencil *s) { return LINE_BYTES / narrowest_bytes(s); }

/* With a vector to spare at each end. */
static int64_t pitch_of(const stencil *s) {
  return s->columns + 2 * (int64_t)(s->halo[COLUMN] + vector_of(s));
}

static int64_t ring_planes(const stencil *s) {
  return (int64_t)s->depth * (2 * s->reach[PLANE] + 1);
}

static int64_t rows_that_fit(const stencil *s) {
  int64_t bytes = 0;
  FOR_FIELDS (f, s)
    bytes += dtype_bytes(f->dtype);
  return RING_BYTES / (ring_planes(s) * pitch_of(s) * max64(bytes, 1));
}

/* The least side that needs no more tiles than `most` does. */
static int64_t even_side(int64_t extent, int64_t most, int64_t unit) {
  return round_up(ceil_div(extent, ceil_div(extent, most)), unit);
}

static bool choose_tiles(stencil *s, const kernel *k) {
  for (int axis = 0; axis < GRID_AXES; axis++) {
    s->halo[axis] =
        (int)round_up((int64_t)s->depth * s->reach[axis], axis == COLUMN ? vector_of(s) : 1);
    if (s->halo[axis] > s->extents[axis])
      return false;
  }
  int64_t least = s->axes[ROW] == NO_LOOP_AXIS ? 1 : MIN_TILE_ROWS + 2 * s->halo[ROW];
  s->columns =
      (int)min64(TILE_ROW_BYTES / widest_element(k), ceil_power_of_two(s->extents[COLUMN]));
  s->columns = (int)max64(s->columns, vector_of(s));
  while (rows_that_fit(s) < least && s->columns > 8 * vector_of(s))
    s->columns /= 2;
  s->rows = s->axes[ROW] == NO_LOOP_AXIS ? 1 : (int)rows_that_fit(s);
  if (s->rows <= 2 * s->halo[ROW])
    return false;
  s->sides[ROW] = even_side(s->extents[ROW], s->rows - 2 * s->halo[ROW], 1);
  s->sides[COLUMN] = even_side(s->extents[COLUMN], s->columns, vector_of(s));
  choose_planes(s, s->threads);
  return true;
}

/* Of one step at one point, with its taps and stores. */
static double work_of(const stencil *s, const kernel *k) {
  double work = stencil_work(s, k);
  FOR_VALUES (v, k)
    work += field_number(s, v) >= 0;
  return work * widest_element(k) / 4;
}

double cpu_tile_stencil(const target *t, const kernel *k, schedule *plan) {
  (void)t;
  stencil *s = &plan->stencil;
  double bytes = stencil_bytes(s, k);
  if (bytes * (double)kernel_points(k, all_axes(k)) < (double)s->threads * THREAD_CACHE_BYTES ||
      !choose_tiles(s, k))
    return 0;
  /* The halo shrinks from step to step, so half of it counts. */
  double overlap = (1 + stencil_overlap(s, s->sides[ROW] + 2 * (int64_t)s->halo[ROW],
                                        s->sides[COLUMN] + 2 * (int64_t)s->halo[COLUMN])) /
                   2;
  double work = work_of(s, plan->interior.value_count ? &plan->interior : k);
  double starts = (double)ROW_WORK / (double)s->sides[COLUMN];
  double pass = overlapped_work(bytes * BYTE_WORK * overlap,
                                overlap * (s->depth * (work + starts) + bytes / 2));
  return overlapped_work(bytes * BYTE_WORK, work) * s->depth / pass;
}

static cpu_tiling fit(const kernel *k, const schedule *s) {
  return (cpu_tiling){.block = pitch_of(&s->stencil), .work = s->stencil.depth * kernel_cost(k)};
}

static void size(const cpu_tiling *tile, sizes *s) {
  (void)tile;
  size_stencil(s);
}

static void fill(emitter *e, const cpu_tiling *tile) {
  static const char *const coordinates[] = {"plane", "row", "strip + shift + l"};
  source *src = &e->source;
  const stencil *s = &src->schedule->stencil;
  int64_t ring_size = (ring_planes(s) * s->rows + 1) * tile->block;
  define_stencil(src);
  use_blocks(e, tile);
  source_constant(src, "HAS_INTERIOR", src->schedule->interior.value_count > 0);
  source_constant(src, "ROWS", s->rows);
  source_constant(src, "PITCH", tile->block);
  source_constant(src, "RING_SIZE", ring_size);
  source_constant(src, "VECTOR", vector_of(s));
  source_constant(src, "STREAMS", stores_stream(src->kernel, src->schedule));
  text_printf(&src->constants, "#define WRAPS %d, %d, %d\n", s->wraps[PLANE], s->wraps[ROW],
              s->wraps[COLUMN]);
  FOR_FIELDS (f, s)
    reserve_array(e, stored_type(f->dtype), snippet_printf("ring%d", (int)(f - s->fields)).chars,
                  ring_size * dtype_bytes(f->dtype));
  emit_add_size(e, WALK_SIZE + (int64_t)FIELD_SIZE * s->field_count, 0);
  emit_stencil_steps(e, coordinates, 1 << COLUMN, 1);
}

const cpu_skeleton cpu_stencil_loop = {embedded_cpu_stencil_loop, fit, size, fill};
