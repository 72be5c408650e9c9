/* Scans along rows and down columns. */
#include "core/integers.h"
#include "cpu/generate/skeleton.h"
#include "kernel/emit/collectives.h"

extern const char embedded_cpu_scan[];

static cpu_tiling fit(const kernel *k, const schedule *s) {
  return (cpu_tiling){s->kind == SCHEDULE_ROW_SCAN ? ROW_BLOCK : SCAN_COLUMN_BLOCK,
                      .state_bytes = scan_state_bytes(k), .work = 4};
}

static void size(const cpu_tiling *tile, sizes *s) {
  enum { MIN_CHAINED_STEPS = 512 }; /* of columns, so that handing on the totals costs little */
  bool by_rows = s->schedule->kind == SCHEDULE_ROW_SCAN;
  int64_t length = s->extents[s->schedule->inner_axis], lanes = min64(length, tile->block);
  int64_t groups = size_blocks(s, "outputs", &s->schedule->outputs, tile->block);
  int64_t steps = by_rows ? ceil_div(length, tile->block) : sizes_points(s, &s->schedule->reduced);
  int64_t tile_steps =
      SCAN_TILE_BYTES / (max64(tile->state_bytes, 8) * (by_rows ? tile->block : lanes));
  int64_t relay_bytes = round_up(8 + 2 * (by_rows ? 1 : lanes) * tile->state_bytes, LINE_BYTES);
  bool is_chained =
      groups < MIN_UNCHAINED_ROWS && steps > max64(tile_steps, by_rows ? 0 : MIN_CHAINED_STEPS);
  sizes_divisor(s, "groups", groups);
  sizes_index(s, "lane_extent", length);
  sizes_index(s, "steps", steps);
  sizes_index(s, "tile_steps", tile_steps);
  sizes_index(s, "is_chained", is_chained);
  sizes_bytes(s, "relay_bytes", relay_bytes);
  s->blocks = groups * (is_chained ? ceil_div(steps, tile_steps) : 1);
  s->workspace_bytes = s->cleared_bytes = is_chained ? LINE_BYTES + groups * relay_bytes : 0;
}

static void fill(emitter *e, const cpu_tiling *tile) {
  source *src = &e->source;
  const schedule *s = src->schedule;
  bool by_rows = s->kind == SCHEDULE_ROW_SCAN;
  int64_t column_bytes = (by_rows ? 1 : tile->block) * tile->state_bytes;
  int64_t operand_bytes = 8L * dtype_words(collected_dtype(src->kernel)) * tile->block;
  define_scan(src);
  source_workspace(src);
  source_constant(src, "BY_ROWS", by_rows);
  use_blocks(e, tile);
  use_whole_vectors(e);
  reserve_array(e, "scan_state", "tile", SCAN_TILE_BYTES);
  reserve_array(e, "scan_state", "step_starts", SCAN_TILE_BYTES / ROW_BLOCK);
  reserve_array(e, "scan_state", "tile_starts", column_bytes);
  reserve_array(e, "scan_state", "own_states", 2 * column_bytes);
  reserve_array(e, "scan_element", "firsts", operand_bytes);
  reserve_array(e, "scan_element", "seconds", operand_bytes);
  use_block_coordinates(e, &s->outputs, "out");
  emit_coordinates(e, &s->reduced, by_rows ? "step * BLOCK + l" : "step", by_rows);
  emit_scan_operands(e);
  emit_pass(e, source_hole(src, "load"));
  emit_substitute(e, id_of(src->kernel, find_collective(src->kernel)), "SCANNED", true);
  stores_emit(e);
  source_describe(src, "blocks of %d%s", (int)tile->block,
                  stores_stream(src->kernel, s) ? ", streaming stores" : "");
}

const cpu_skeleton cpu_scan = {embedded_cpu_scan, fit, size, fill};
