/* Elementwise kernels: blocks of lanes along one axis. */
#include "cpu/generate/skeleton.h"
#include "cpu/generate/stores.h"

extern const char embedded_cpu_elementwise[];

static cpu_tiling fit(const kernel *k, const schedule *s) {
  return (cpu_tiling){.block = stores_stream(k, s) ? STREAMING_BLOCK : ELEMENTWISE_BLOCK};
}

static void size(const cpu_tiling *tile, sizes *s) {
  int inner = s->schedule->inner_axis;
  s->blocks = size_blocks(s, "outputs", &s->schedule->outputs, tile->block);
  sizes_index(s, "lane_extent", inner == NO_LOOP_AXIS ? 1 : s->extents[inner]);
}

static void fill(emitter *e, const cpu_tiling *tile) {
  source *src = &e->source;
  use_blocks(e, tile);
  use_block_coordinates(e, &src->schedule->outputs, "at");
  text *open = source_hole(src, "open");
  stores_emit(e, open, source_hole(src, "body"));
  source_describe(src, "blocks of %d%s", (int)tile->block,
                  stores_stream(src->kernel, src->schedule) ? ", streaming stores" : "");
}

const cpu_skeleton cpu_elementwise = {embedded_cpu_elementwise, fit, size, fill};
