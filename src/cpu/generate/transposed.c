/* Elementwise kernels whose transposed loads go through a tile. */
#include "core/integers.h"
#include "cpu/generate/skeleton.h"

extern const char embedded_cpu_transposed[];

enum { PITCH = TRANSPOSED_ROWS + 16, PREFETCH_COLUMNS = 8, MIN_PREFETCHED_POINTS = 1 << 20 };

static cpu_tiling fit(const kernel *k, const schedule *s) {
  (void)k, (void)s;
  return (cpu_tiling){.block = TRANSPOSED_BLOCK};
}

static void size_margins(sizes *s, int axis, const char *before, const char *after) {
  const box *b = &s->schedule->box;
  sizes_index(s, before, b->start[axis]);
  sizes_index(s, after, s->schedule->boundary.extents[axis] - b->start[axis] - b->length[axis]);
}

static void size(const cpu_tiling *tile, sizes *s) {
  s->blocks = sizes_tiles(s, (int)tile->block, TRANSPOSED_ROWS);
  if (s->schedule->boundary.value_count) {
    size_margins(s, s->schedule->inner_axis, "inner_before", "inner_after");
    size_margins(s, s->schedule->cross_axis, "cross_before", "cross_after");
  }
}

/* Whether the load runs along the columns of a tile, and no other of its array goes further. */
static bool leads_columns(const source *src, const value *load) {
  const kernel *k = src->kernel;
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD)
    if (v->array == load->array &&
        k->values[v->operands[0]].high > k->values[load->operands[0]].high)
      return false;
  return is_strided_load(k, load) && access_stride(k, load, src->schedule->cross_axis) == 1;
}

/* A column of a tile is too short for the processor to see a stream in it. */
static void prefetch_later_column(emitter *e) {
  source *src = &e->source;
  const schedule *s = src->schedule;
  int widest = 0;
  FOR_VALUES_OF_KIND (v, src->kernel, VALUE_LOAD) {
    if (!leads_columns(src, v))
      continue;
    widest = (int)max64(widest, dtype_bytes(v->dtype));
    emit_statement(e, v->operands[0], NO_VALUE, "__builtin_prefetch(%s + $0, 0, 2);",
                   source_binding(src, v).chars);
  }
  if (!widest)
    return;
  snippet lines = snippet_printf("rows / %d + 1", LINE_BYTES / widest);
  snippet column =
      snippet_printf("SMALLER(inner + column + %d, a.inner_extent - 1)", PREFETCH_COLUMNS);
  snippet row = snippet_printf("cross + SMALLER(l * %d, rows - 1)", LINE_BYTES / widest);
  lanes whole = e->lanes;
  e->lanes.count = lines.chars;
  emit_coordinate(e, s->inner_axis, column.chars, false);
  emit_coordinate(e, s->cross_axis, row.chars, true);
  emit_pass(e, source_hole(src, "stage"));
  e->lanes = whole;
}

static void fill_boundary(emitter *e) {
  source *src = &e->source;
  const schedule *s = src->schedule;
  source_constant(src, "HAS_BOUNDARY", s->boundary.value_count > 0);
  if (!s->boundary.value_count)
    return;
  emit_use_kernel(e, &s->boundary);
  emit_coordinate(e, s->inner_axis, "column + a.inner_before", false);
  emit_coordinate(e, s->cross_axis, "row + a.cross_before", false);
  emit_stores(e, values_of_kind(src->kernel, VALUE_STORE));
  emit_first_lane(e, source_hole(src, "boundary"));
  emit_use_kernel(e, src->first);
}

static void fill(emitter *e, const cpu_tiling *tile) {
  source *src = &e->source;
  const schedule *s = src->schedule;
  use_blocks(e, tile);
  source_constant(src, "ROWS", TRANSPOSED_ROWS);
  source_constant(src, "PITCH", PITCH);
  reserve_tiles(e, (int)tile->block * PITCH);

  emit_coordinates(e, &s->outputs, "at[$0]", false);
  fill_boundary(e);
  emit_coordinate(e, s->inner_axis, "inner + column", false);
  emit_coordinate(e, s->cross_axis, "cross + l", true);
  e->lanes.count = "rows";
  if (kernel_points(src->kernel, all_axes(src->kernel)) >= MIN_PREFETCHED_POINTS)
    prefetch_later_column(e);
  put_in_tiles(e, &s->staged, "column * PITCH + l");
  emit_pass(e, source_hole(src, "stage"));

  emit_substitute_all(e, &s->staged, "tile$0[l * PITCH + row]", true);
  emit_coordinate(e, s->inner_axis, "inner + l", true);
  emit_coordinate(e, s->cross_axis, "cross + row", false);
  use_whole_vectors(e);
  stores_emit(e);
  source_describe(src, "tiles of %d x %d", TRANSPOSED_ROWS, (int)tile->block);
}

const cpu_skeleton cpu_transposed = {embedded_cpu_transposed, fit, size, fill};
