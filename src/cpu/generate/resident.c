/* Resident kernels, such as a softmax: a row stays in the cache between its reductions. */
#include "cpu/generate/skeleton.h"

extern const char embedded_cpu_resident[];

static cpu_tiling fit(const kernel *k, const schedule *s) {
  return (cpu_tiling){.block = k->extents[s->inner_axis]};
}

static void size(const cpu_tiling *tile, sizes *s) {
  s->blocks = sizes_space(s, "outputs", &s->schedule->outputs, s->extents);
  sizes_index(s, "slot_bytes", slot_bytes(tile));
  sizes_index(s, "lane_extent", s->extents[s->schedule->inner_axis]);
}

static void fill(emitter *e, const cpu_tiling *tile) {
  (void)tile;
  source *src = &e->source;
  define_states(src, SUM_WIDELY);
  source_define(src, "#define SLOT_BYTES a.slot_bytes");
  emit_coordinates(e, &src->schedule->outputs, "at[$0]", false);
  emit_coordinate(e, src->schedule->inner_axis, "l", true);
  use_whole_vectors(e);
  stores_emit(e);
  source_describe(src, "a row at a time%s",
                  stores_stream(src->kernel, src->schedule) ? ", streaming stores" : "");
}

const cpu_skeleton cpu_resident = {embedded_cpu_resident, fit, size, fill};
