/* Compaction: stores the values that a mask has chosen, one after the other. */
#include "core/integers.h"
#include "cpu/generate/skeleton.h"
#include "kernel/emit/collectives.h"

extern const char embedded_cpu_compaction[];

enum { TILE = 1 << 15 }; /* whose inputs stay in L2, for values that share them with the mask */

static cpu_tiling fit(const kernel *k, const schedule *s) {
  (void)k, (void)s;
  return (cpu_tiling){TILE, .work = 2};
}

static void size(const cpu_tiling *tile, sizes *s) {
  int64_t total = sizes_points(s, &s->schedule->outputs);
  sizes_index(s, "total", total);
  s->blocks = ceil_div(total, tile->block);
  s->workspace_bytes = s->cleared_bytes = s->blocks > 1 ? 2 * LINE_BYTES : 0;
}

static void fill(emitter *e, const cpu_tiling *tile) {
  source *src = &e->source;
  const value *store = find_collective(src->kernel);
  source_workspace(src);
  define_result(src, stored_type(store->dtype));
  use_blocks(e, tile);
  reserve_array(e, "u8", "flags", tile->block);
  reserve_array(e, "u16", "chosen", 2 * (tile->block + 4));
  emit_statement(e, store->operands[0], NO_VALUE, "last_place = $0;");
  emit_first_lane(e, source_hole(src, "room"));
  emit_coordinates(e, &src->schedule->outputs, "begin + first + l", true);
  emit_statement(e, store->operands[2], NO_VALUE, "flags[l] = $0 != 0;");
  if (has_checks(src->kernel))
    emit_statement(e, store->operands[1], NO_VALUE, "(void)$0;");
  emit_pass(e, source_hole(src, "choose"));
  emit_coordinates(e, &src->schedule->outputs, "begin + (chosen[first + l])", true);
  emit_statement(e, store->operands[1], NO_VALUE, "RESULT[place + first + l] = %s($0);",
                 dtype_table[store->dtype].pack);
  emit_pass(e, source_hole(src, "keep"));
  source_describe(src, "tiles of %d", (int)tile->block);
}

const cpu_skeleton cpu_compaction = {embedded_cpu_compaction, fit, size, fill};
