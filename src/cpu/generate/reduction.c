/* Reductions along rows and columns, with a state in each lane. */
#include "core/integers.h"
#include "cpu/generate/prefetch.h"
#include "cpu/generate/skeleton.h"

extern const char embedded_cpu_reduce[];

static cpu_tiling fit(const kernel *k, const schedule *s) {
  int block = s->kind == SCHEDULE_ROWS ? ROW_BLOCK
              : s->runs_both_ways      ? ROW_BLOCK / 2
                                       : COLUMN_BLOCK;
  return (cpu_tiling){block, .state_bytes = measure_states(k, s, SUM_WIDELY).all_bytes};
}

static void size(const cpu_tiling *tile, sizes *s) {
  int64_t length = s->extents[s->schedule->inner_axis], lanes = min64(length, tile->block);
  int64_t group_size = s->schedule->kind == SCHEDULE_ROWS ? 1 : lanes;
  int64_t groups = size_blocks(s, "outputs", &s->schedule->outputs, tile->block);
  int64_t steps = size_blocks(s, "reduced", &s->schedule->reduced, tile->block);
  sizes_index(s, "lane_extent", length);
  sizes_index(s, "group_size", group_size);
  sizes_index(s, "steps", steps);
  int64_t least_steps = group_size > 1 ? MIN_SPLIT_STEPS : MIN_SPLIT_STEPS / 8;
  int64_t worthwhile = steps / max64(MIN_SPLIT_WORK / (lanes * tile->work), least_steps);
  sizes_splits(s, steps, min64(WANTED_SPLIT_ITEMS / groups, worthwhile), 1, groups,
               group_size * tile->state_bytes);
}

/* Fills in one step, a strip of lanes at a time. Returns whether it prefetches. */
static bool emit_step(emitter *e, int64_t block) {
  source *src = &e->source;
  int inner = src->schedule->inner_axis;
  snippet whole_block = e->lanes.coordinates[inner];
  emit_coordinate(e, inner, snippet_printf("strip + %s", whole_block.chars).chars, true);
  bool prefetches =
      prefetch_steps(e, min64(src->kernel->extents[inner], block), source_hole(src, "prefetch"));
  source_constant(src, "STRIP", prefetches ? STREAMING_BLOCK : block);
  emit_reduction_steps(e, "r$0[strip + l]", NULL);
  emit_stores(e, stores_along_reduced(src->kernel, true));
  emit_pass(e, source_hole(src, "accumulate"));
  emit_coordinate(e, inner, whole_block.chars, true);
  return prefetches;
}

static void fill(emitter *e, const cpu_tiling *tile) {
  source *src = &e->source;
  const schedule *s = src->schedule;
  bool by_rows = s->kind == SCHEDULE_ROWS;
  use_blocks(e, tile);
  use_block_coordinates(e, &s->outputs, "out");
  use_block_coordinates(e, &s->reduced, "in");
  source_constant(src, "BY_ROWS", by_rows);
  source_split_arguments(src);
  reserve_states(e, tile->block, SUM_WIDELY, source_hole(src, "open"));

  bool prefetches = emit_step(e, tile->block);
  e->lanes.count = "results";
  emit_substitute_reductions(e, by_rows ? "r$0_finish(r$0[0])" : "r$0_finish(r$0[l])", !by_rows);
  emit_stores(e, stores_along_reduced(src->kernel, false));
  emit_pass(e, source_hole(src, "finish"));
  source_describe(src, "blocks of %d%s%s", (int)tile->block, s->is_split ? ", split" : "",
                  prefetches ? ", prefetching" : "");
}

const cpu_skeleton cpu_reduction = {embedded_cpu_reduce, fit, size, fill};
