/* Scans that share a kernel with other scans and with reductions. */
#include "core/integers.h"
#include "cpu/generate/skeleton.h"
#include "kernel/emit/collectives.h"

extern const char embedded_cpu_scan_lanes[], embedded_cpu_chunked_scan[], embedded_cpu_resident[];

enum {
  MIN_ITEMS = 8, /* fewer leave threads idle, which a scan by itself would use */
  MIN_SHARED_POINTS = 1 << 19,
  MIN_COLUMN_BLOCK = 64,
  MAX_RESIDENT_ROW = 1 << 17,
};

static bool is_by_rows(const schedule *s) { return s->inner_axis == s->reduced.axes[0]; }

static bool starves_threads(const kernel *k, int64_t items) {
  return items < MIN_ITEMS && kernel_points(k, all_axes(k)) > MIN_SHARED_POINTS;
}

static void define_scans_of_lanes(source *src, bool is_resident) {
  source_constant(src, "BY_ROWS", is_by_rows(src->schedule));
  source_constant(src, "IS_RESIDENT", is_resident);
  define_fused_scans(src);
  source_define(src, embedded_cpu_scan_lanes);
}

/* ---- In chunks ---- */

/* Lanes that each read a line of their own must be few enough for those to stay in L1. */
static bool has_strided_lanes(const kernel *k, const schedule *s) {
  FOR_VALUES (v, k)
    if (is_access(v) && v->axes == all_axes(k) && access_inner_axis(k, v) != s->inner_axis)
      return true;
  return false;
}

static cpu_tiling fit_chunks(const kernel *k, const schedule *s) {
  int64_t rows = space_points(k, &s->outputs), block = is_by_rows(s) ? ROW_BLOCK
                                                       : has_strided_lanes(k, s)
                                                           ? MIN_COLUMN_BLOCK
                                                           : SCAN_COLUMN_BLOCK;
  while (!is_by_rows(s) && block > MIN_COLUMN_BLOCK && starves_threads(k, rows / block / 2))
    block /= 2;
  bool is_refused =
      is_plain_scan(k) || starves_threads(k, is_by_rows(s) ? rows : ceil_div(rows, block));
  return (cpu_tiling){is_refused ? 0 : block, .work = 4};
}

static void size_chunks(const cpu_tiling *tile, sizes *s) {
  int64_t length = sizes_points(s, &s->schedule->reduced);
  s->blocks = size_blocks(s, "outputs", &s->schedule->outputs, tile->block);
  sizes_index(s, "lane_extent", s->extents[s->schedule->inner_axis]);
  sizes_index(s, "steps", is_by_rows(s->schedule) ? ceil_div(length, tile->block) : length);
}

static void fill_chunks(emitter *e, const cpu_tiling *tile) {
  source *src = &e->source;
  const kernel *k = src->kernel;
  const schedule *s = src->schedule;
  bool by_rows = is_by_rows(s);
  use_blocks(e, tile);
  reserve_states(e, tile->block, loop_summation(k));
  define_scans_of_lanes(src, false);
  FOR_VALUES_OF_KIND (v, k, VALUE_SCAN) {
    int id = id_of(k, v);
    int64_t bytes = (by_rows ? 1 : tile->block) * scan_state_bytes(k);
    snippet type = snippet_printf("s%d_state", id);
    reserve_array(e, type.chars, snippet_printf("s%d_totals", id).chars, bytes);
    reserve_array(e, type.chars, snippet_printf("s%d_rests", id).chars, bytes);
  }
  use_block_coordinates(e, &s->outputs, "out");
  emit_coordinates(e, &s->reduced, by_rows ? "step * BLOCK + l" : "step", by_rows);
  emit_reduction_steps(e, "r$0[l]", NULL);
  emit_store_pass(e, stores_along_reduced(k, true), "body");

  e->lanes.count = "results";
  emit_substitute_reductions(e, by_rows ? "r$0_finish(r$0[0])" : "r$0_finish(r$0[l])", !by_rows);
  emit_store_pass(e, stores_along_reduced(k, false), "finish");
  source_describe(src, "blocks of %d %s", (int)tile->block, by_rows ? "along a row" : "columns");
}

const cpu_skeleton cpu_chunked_scan = {embedded_cpu_chunked_scan, fit_chunks, size_chunks,
                                       fill_chunks};

/* ---- A whole row at a time, as in any resident kernel ---- */

static cpu_tiling fit_resident(const kernel *k, const schedule *s) {
  int64_t length = space_points(k, &s->reduced);
  bool is_refused = !is_by_rows(s) || length > MAX_RESIDENT_ROW ||
                    starves_threads(k, space_points(k, &s->outputs));
  return (cpu_tiling){is_refused ? 0 : length, .work = 4};
}

static void size_resident(const cpu_tiling *tile, sizes *s) { cpu_resident.size(tile, s); }

static void fill_resident(emitter *e, const cpu_tiling *tile) {
  define_scans_of_lanes(&e->source, true);
  cpu_resident.fill(e, tile);
}

const cpu_skeleton cpu_resident_scan = {embedded_cpu_resident, fit_resident, size_resident,
                                        fill_resident};
