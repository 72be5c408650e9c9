/* Elementwise kernels whose transposed loads go through a tile. */
#include "cpu/generate/skeleton.h"

extern const char embedded_cpu_transposed[];

enum { PITCH = TRANSPOSED_ROWS + 16 };

static cpu_tiling fit(const kernel *k, const schedule *s) {
  (void)k, (void)s;
  return (cpu_tiling){.block = TRANSPOSED_BLOCK};
}

static void size(const cpu_tiling *tile, sizes *s) {
  s->blocks = sizes_tiles(s, (int)tile->block, TRANSPOSED_ROWS);
}

static void fill(emitter *e, const cpu_tiling *tile) {
  source *src = &e->source;
  const schedule *s = src->schedule;
  use_blocks(e, tile);
  source_constant(src, "ROWS", TRANSPOSED_ROWS);
  source_constant(src, "PITCH", PITCH);
  reserve_tiles(e, (int)tile->block * PITCH);

  emit_coordinates(e, &s->outputs, "at[$0]", false);
  emit_coordinate(e, s->inner_axis, "inner + column", false);
  emit_coordinate(e, s->cross_axis, "cross + l", true);
  e->lanes.count = "rows";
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
