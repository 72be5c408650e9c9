/* Scatters: into the result, through tables with a slot for each place, or through a hash table. */
#include "core/integers.h"
#include "cpu/generate/skeleton.h"
#include "kernel/emit/collectives.h"

extern const char embedded_cpu_scatter[];

/* The skeleton has the same names. */
#define METHODS(X) X(IN_RESULT) X(IN_TABLES) X(IN_HASH_TABLE)
enum { METHODS(AS_ENUMERATOR) };

enum { MIN_HASHED_SPARSITY = 16, MIN_TABLES = 4 };

/* Merging a table costs a pass over its places, so each should get several values a place. */
static int64_t table_count(const cpu_tiling *tile, int64_t values) {
  int64_t affordable =
      clamp64(TABLES_BYTES / tile->state_bytes / tile->places, MIN_TABLES, MAX_TABLES);
  return clamp64(values / max64(4 * tile->places, MIN_TABLE_VALUES), 1, affordable);
}

static cpu_tiling fit(const kernel *k, const schedule *s) {
  (void)s;
  afc_dtype dtype = collected_dtype(k);
  scatter how = find_collective(k)->op;
  bool adds_floats = how == SCATTER_add && is_float(dtype);
  int64_t values = kernel_points(k, all_axes(k));
  cpu_tiling tile = {SCATTER_BLOCK, .places = scatter_places(k), .work = 16,
                     .state_bytes = !adds_floats       ? dtype_bytes(dtype)
                                    : dtype == AFC_F64 ? 16
                                                       : 8};
  if (adds_floats)
    tile.method = tile.places / MIN_HASHED_SPARSITY > values ? IN_HASH_TABLE : IN_TABLES;
  else
    tile.method = how == SCATTER_replace || table_count(&tile, values) == 1 ? IN_RESULT : IN_TABLES;
  tile.phases = tile.method == IN_RESULT ? 1 : 2;
  return tile;
}

static void size(const cpu_tiling *tile, sizes *s) {
  int inner = s->schedule->inner_axis;
  int64_t values = sizes_points(s, &s->schedule->outputs);
  int64_t steps = size_blocks(s, "outputs", &s->schedule->outputs, tile->block);
  int64_t tables = tile->method == IN_TABLES ? table_count(tile, values) : 1;
  int64_t slots = tile->method == IN_HASH_TABLE ? 2 * ceil_power_of_two(values) : tile->places;
  int64_t pitch = round_up(slots, LINE_BYTES);
  bool has_ranges =
      values >= MIN_TABLE_VALUES && tile->places >= MIN_RANGED_BYTES / tile->state_bytes;
  sizes_index(s, "lane_extent", inner == NO_LOOP_AXIS ? 1 : s->extents[inner]);
  sizes_index(s, "finishes", s->schedule->phase);
  sizes_index(s, "steps", steps);
  sizes_index(s, "table_steps", ceil_div(steps, tables));
  sizes_index(s, "tables", tables);
  sizes_bytes(s, "table_pitch", pitch);
  sizes_bytes(s, "places", tile->places);
  sizes_bytes(s, "slots", slots);
  sizes_index(s, "hash_shift", 64 - ceil_log2(slots));
  s->blocks = s->schedule->phase ? ceil_div(slots, tile->block)
                                 : tables * (has_ranges ? ceil_div(MAX_RANGES, tables) : 1);
  if (tile->method == IN_TABLES)
    s->workspace_bytes = tables * pitch * tile->state_bytes;
  if (tile->method == IN_HASH_TABLE) {
    s->workspace_bytes = slots * (8 + tile->state_bytes);
    s->cleared_bytes = s->schedule->phase ? 0 : s->workspace_bytes;
  }
}

static bool has_rows(const kernel *k, const schedule *s, const cpu_tiling *tile) {
  int index = find_collective(k)->operands[0];
  return tile->method != IN_HASH_TABLE && s->inner_axis != NO_LOOP_AXIS &&
         index_scale(k, index, s->inner_axis) == 1 &&
         index_is_affine(k, index, axis_bit(s->inner_axis));
}

/* The processor's own prefetching falls behind on short rows. */
static void prefetch_rows(emitter *e) {
  const kernel *k = e->source.kernel;
  FOR_VALUES (v, k) {
    if (is_full_load(k, v) && access_is_contiguous(k, v, &e->source.schedule->outputs))
      emit_statement(e, v->operands[0], NO_VALUE, "PREFETCH(%s + $0, %d, count);",
                     source_binding(&e->source, v).chars,
                     PREFETCH_LEAD_BYTES / dtype_bytes(v->dtype));
  }
}

static void emit_load(emitter *e, const value *store, bool by_rows, text *out) {
  emit_statement(e, store->operands[0], NO_VALUE, "%s = $0;",
                 by_rows ? "first_place" : "places[l]");
  if (by_rows) {
    prefetch_rows(e);
    emit_first_lane(e, out);
    text_add(out, "if (IS_IN_RANGE(first_place))\n");
    emit_statement(e, store->operands[0], store->operands[1], "COMBINE_IN_ROW($0, $1);");
  } else if (store->op != SCATTER_count) {
    emit_statement(e, store->operands[1], NO_VALUE, "shares[l] = share_of(BITS_OF($0));");
  }
  emit_pass(e, out);
}

static void fill(emitter *e, const cpu_tiling *tile) {
#define SCATTER_CONSTANT(name) AS_CONSTANT(SCATTER_##name)
  static const char *const methods[] = {"into the result", "through tables",
                                        "through a hash table"};
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  const value *store = find_collective(k);
  METHODS(AS_CONSTANT)
  SCATTERS(SCATTER_CONSTANT)
  source_constant(src, "METHOD", tile->method);
  source_constant(src, "HOW", store->op);
  source_constant(src, "MAY_DROP", k->values[store->operands[0]].low < 0);
  source_constant(src, "HAS_ROWS", has_rows(k, s, tile));
  define_elements(src);
  define_result(src, "bits_t");
  source_workspace(src);
  source_threads(src);
  use_blocks(e, tile);
  use_whole_vectors(e);
  reserve_array(e, "index_t", "places", 8 * tile->block);
  reserve_array(e, "share", "shares", 8 * tile->block);
  use_block_coordinates(e, &s->outputs, "at");
  emit_load(e, store, has_rows(k, s, tile), source_hole(src, "load"));
  source_describe(src, "%s", s->phase ? "into the result" : methods[tile->method]);
}

const cpu_skeleton cpu_scatter = {embedded_cpu_scatter, fit, size, fill};
