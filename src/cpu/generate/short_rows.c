/* Reductions along rows that are too short to fill lanes: each lane takes a whole row. */
#include "core/integers.h"
#include "cpu/generate/skeleton.h"
#include "kernel/emit/stages.h"

extern const char embedded_cpu_short_rows[];

static cpu_tiling fit(const kernel *k, const schedule *s) {
  (void)k, (void)s;
  return (cpu_tiling){.block = SHORT_ROWS_BLOCK};
}

static void size(const cpu_tiling *tile, sizes *s) {
  s->blocks = size_blocks(s, "outputs", &s->schedule->outputs, tile->block);
  sizes_index(s, "lane_extent", s->extents[s->schedule->inner_axis]);
  sizes_index(s, "steps", s->extents[s->schedule->reduced.axes[0]]);
}

static void reserve_values(emitter *e, const value_set *values, const char *name, int64_t count) {
  FOR_VALUES_IN (v, e->source.kernel, values)
    reserve_array(e, value_type(v), snippet_printf("%s%d", name, id_of(e->source.kernel, v)).chars,
                  count * max64(dtype_bytes(v->dtype), sizeof(float)));
}

static void fill(emitter *e, const cpu_tiling *tile) {
  source *src = &e->source;
  const kernel *k = src->kernel;
  stages found;
  find_stages(k, (value_set){0}, &found);
  use_blocks(e, tile);
  use_whole_vectors(e);
  use_block_coordinates(e, &src->schedule->outputs, "at");
  reserve_states(e, tile->block, contraction_summation(k)); /* long rows have a single stage */
  reserve_values(e, &found.per_row, "row", tile->block);
  reserve_values(e, &found.tiles, "tile", tile->block * MAX_SHORT_ROW);
  emit_stages(e, &found, "step * BLOCK + l", source_hole(src, "body"));
  source_describe(src, "blocks of %d rows", (int)tile->block);
}

const cpu_skeleton cpu_short_rows = {embedded_cpu_short_rows, fit, size, fill};
