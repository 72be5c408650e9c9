/* Sorts: how a row of some length is sorted, and where its sweeps keep their items. */
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "kernel/emit/collectives.h"

extern const char embedded_cuda_sort[];

/* What a phase does. The skeleton has the same names. */
#define TASKS(X) X(MERGE) X(SORT_IN_BLOCK) X(COUNT_DIGITS) X(SWEEP)
typedef enum task { TASKS(AS_ENUMERATOR) } task;

enum {
  DIGITS = 256,
  RANKING_SIZE = 50,                       /* of the skeleton's code for each lane */
  MAX_SHORT_LENGTH = (1 << 30) - (1 << 16) /* the count that a tile publishes takes two flag bits */
};

static int position_bytes(int64_t length) { return length > MAX_SHORT_LENGTH ? 8 : 4; }

/* `state_bytes` is that of the position which goes with each item, if one does. */
static int tile_bytes(const gpu_tiling *tile) {
  return tile->threads * tile->runs * (tile->element_bytes + tile->state_bytes) +
         (tile->threads / WARP_THREADS * 4 + 8) * DIGITS + 16;
}

static gpu_tiling fit(const gpu_target *t, const kernel *k, const schedule *s) {
  int64_t length = k->extents[s->inner_axis];
  gpu_tiling tile = {BLOCK_THREADS,
                     1,
                     .runs = 1,
                     .method = MERGE,
                     .element_bytes = dtype_bytes(collected_dtype(k)),
                     .state_bytes =
                         find_collective(k)->op & SORT_POSITIONS ? position_bytes(length) : 0};
  if (length <= MAX_MERGED_ROW) {
    tile.threads = (int)max64(4 * ceil_power_of_two(length), BLOCK_THREADS);
    return tile;
  }

  tile.method = SORT_IN_BLOCK;
  tile.threads = (int)clamp64(ceil_power_of_two(length) / 16, WARP_THREADS, 512);
  tile.runs = (int)round_up(ceil_div(min64(length, MAX_BLOCK_SORT), tile.threads), 2);
  tile.dynamic_bytes = tile_bytes(&tile);
  tile.shared_bytes = 2 * 8 * tile.threads;
  if (length <= MAX_BLOCK_SORT && tile.dynamic_bytes <= t->dynamic_bytes)
    return tile;

  tile.method = s->phase ? SWEEP : COUNT_DIGITS;
  tile.phases = 1 + tile.element_bytes;
  tile.threads = SWEEP_THREADS;
  tile.min_blocks = 2;
  tile.runs = SWEEP_LANES * 8 / (int)max64(4 + tile.element_bytes + tile.state_bytes, 8);
  while (tile_bytes(&tile) > t->dynamic_bytes)
    tile.runs--;
  /* Those of the longest row, since each sweep clears its part of the workspace as for that. */
  tile.rows = (int)ceil_div(length, (int64_t)tile.threads * tile.runs);
  tile.dynamic_bytes = s->phase ? tile_bytes(&tile) : 0;
  tile.shared_bytes = 2 * 8 * tile.threads + 8;
  return tile;
}

/* Sweeps alternate between two sides. Each is an offset into the workspace or, with its bits
 * inverted, into the result. The last sweep reads side 1, so side 0 can lie in the result. */
static void size_sides(const gpu_tiling *tile, int64_t start, int64_t size, sizes *s) {
  int sweeps = tile->phases - 1, new = (sweeps - s->schedule->phase) % 2;
  int64_t item_bytes = round_up(size * tile->element_bytes, 8),
          position_bytes = round_up(size * tile->state_bytes, 8);
  int64_t items[] = {~(int64_t)0, start}, positions[] = {0, start + item_bytes};
  s->workspace_bytes = start + (sweeps > 1 ? item_bytes + position_bytes : 0);
  if (tile->element_bytes + tile->state_bytes <= 8) {
    positions[0] = ~(int64_t)0;
    items[0] = ~(size * tile->state_bytes);
  } else if (sweeps > 2) {
    positions[0] = s->workspace_bytes;
    s->workspace_bytes += position_bytes;
  }
  sizes_bytes(s, "old_items", items[!new]);
  sizes_bytes(s, "old_positions", positions[!new]);
  sizes_bytes(s, "new_items", items[new]);
  sizes_bytes(s, "new_positions", positions[new]);
}

static void size_sweeps(const gpu_target *t, const gpu_tiling *tile, int64_t rows, int64_t length,
                        sizes *s) {
  int64_t lanes = (int64_t)tile->threads * tile->runs, tiles = ceil_div(length, lanes);
  int64_t digit_bytes = (int64_t)DIGITS * position_bytes(length);
  int64_t counts_start = (1 + rows * tile->rows) * digit_bytes;
  int64_t counts_end = counts_start + rows * tile->element_bytes * digit_bytes;
  int64_t part_tiles = tile->method == SWEEP
                           ? 1
                           : clamp64(ceil_div(rows * tiles, 6L * t->multiprocessors), 1,
                                     min64(tiles, MAX_SHORT_LENGTH / lanes));
  sizes_divisor(s, "parts", ceil_div(tiles, part_tiles));
  sizes_index(s, "part_length", part_tiles * lanes);
  sizes_index(s, "shift", 8L * (s->schedule->phase - 1));
  sizes_bytes(s, "counts_start", counts_start);
  size_sides(tile, counts_end, rows * length, s);
  s->blocks = rows * ceil_div(tiles, part_tiles);
  s->cleared_bytes = s->schedule->phase == 0  ? counts_end
                     : s->schedule->phase > 1 ? counts_start
                                              : 0;
}

static void size(const gpu_target *t, const gpu_tiling *tile, sizes *s) {
  int64_t length = s->extents[s->schedule->inner_axis];
  int64_t rows = sizes_space(s, "outputs", &s->schedule->outputs, s->extents);
  sizes_index(s, "rows", rows);
  sizes_index(s, "length", length);
  if (tile->method == MERGE) {
    sizes_divisor(s, "row_threads", length);
    sizes_index(s, "block_rows", tile->threads / length);
    s->blocks = ceil_div(rows, tile->threads / length);
  } else if (tile->method == SORT_IN_BLOCK) {
    s->blocks = rows;
  } else {
    size_sweeps(t, tile, rows, length, s);
  }
}

static void fill(gpu_emitter *g, const gpu_tiling *tile) {
  static const char *const methods[] = {"merging", "a row a block", "counting digits", "a sweep"};
  emitter *e = &g->core;
  source *src = &e->source;
  const schedule *s = src->schedule;
  const value *sort = find_collective(src->kernel);
  bool for_positions = sort->op & SORT_POSITIONS, reads_input = s->phase <= 1;
  TASKS(AS_CONSTANT)
  source_constant(src, "TASK", tile->method);
  source_constant(src, "LANES", tile->runs);
  source_constant(src, "STATE_BYTES", 8);
  if (tile->method == MERGE)
    source_constant(src, "LEVELS", ceil_log2(src->kernel->extents[s->inner_axis]));
  source_constant(src, "IS_LONG", src->kernel->extents[s->inner_axis] > MAX_SHORT_LENGTH);
  source_constant(src, "DESCENDING", (sort->op & SORT_DESCENDING) != 0);
  source_constant(src, "FOR_POSITIONS", for_positions);
  source_constant(src, "READS_INPUT", reads_input);
  source_constant(src, "WRITES_POSITIONS", for_positions && s->phase + 1 == s->phases);
  define_elements(src);
  source_workspace(src);
  if (tile->method != COUNT_DIGITS)
    define_result(src, for_positions ? "i64" : "bits_t");
  source_describe(src, "%s, %d threads x %d elements", methods[tile->method], tile->threads,
                  tile->runs);
  use_runs(g, "LANES", &s->reduced, 1, false);
  emit_add_size(e, 0, RANKING_SIZE);
  if (!reads_input)
    return;
  emit_coordinates(e, &s->outputs, "at[$0]", false);
  emit_coordinates(e, &s->reduced, "SMALLER(first + 32 * l, a.length - 1)", true);
  emit_statement(e, sort->operands[0], NO_VALUE, "items[l] = BITS_OF($0);");
  emit_pass(e, source_hole(src, "load"));
}

const gpu_skeleton gpu_sort = {embedded_cuda_teams, embedded_cuda_sort, fit, size, fill};
