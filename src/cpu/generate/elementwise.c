/* Elementwise kernels: blocks of lanes along one axis. */
#include "core/integers.h"
#include "cpu/generate/interleaving.h"
#include "cpu/generate/skeleton.h"

extern const char embedded_cpu_elementwise[];

static cpu_tiling fit(const kernel *k, const schedule *s) {
  bool has_short_blocks = stores_stream(k, s) || s->takes_turns || has_planes(k, s);
  return (cpu_tiling){.block = has_short_blocks ? STREAMING_BLOCK : ELEMENTWISE_BLOCK};
}

static void size(const cpu_tiling *tile, sizes *s) {
  int inner = s->schedule->inner_axis;
  s->blocks = size_blocks(s, "outputs", &s->schedule->outputs, tile->block);
  sizes_index(s, "lane_extent", inner == NO_LOOP_AXIS ? 1 : s->extents[inner]);
}

static void request_stores(emitter *e) {
  emit_stores(e, values_of_kind(e->source.kernel, VALUE_STORE));
}

/* The lanes of a vector, if computing some twice changes nothing and costs little; otherwise 1. */
static int overlap_of(const kernel *k, const schedule *s) {
  int narrowest = 8;
  FOR_VALUES (v, k) {
    if (is_access(v))
      narrowest = (int)min64(narrowest, dtype_bytes(v->dtype));
  }
  return s->in_place || s->options.scalar_access || stores_stream(k, s) ? 1
                                                                        : LINE_BYTES / narrowest;
}

static void fill(emitter *e, const cpu_tiling *tile) {
  source *src = &e->source;
  use_blocks(e, tile);
  use_whole_vectors(e);
  source_constant(src, "OVERLAP", overlap_of(src->kernel, src->schedule));
  use_block_coordinates(e, &src->schedule->outputs, "at");
  emit_boundary(e, request_stores);
  unzip_loads(e, source_hole(src, "body"));
  stores_emit(e);
  source_describe(src, "blocks of %d%s", (int)tile->block,
                  stores_stream(src->kernel, src->schedule) ? ", streaming stores" : "");
}

const cpu_skeleton cpu_elementwise = {embedded_cpu_elementwise, fit, size, fill};
