/* Fits the kernels of attention to a GPU. */
#include "kernel/attention.h"

#include <math.h>

#include "core/integers.h"
#include "cuda/generate/skeleton.h"

extern const char embedded_cuda_prelude[], embedded_cuda_entry[], embedded_cuda_attention[],
    embedded_cuda_attention_halves[], embedded_cuda_attention_tiles[],
    embedded_cuda_attention_few_rows[], embedded_cuda_attention_merge[];

/* Chosen on an H200. */
enum {
  THREADS = 128,
  MERGING_TEAM = 4,
  MAX_SPLITS = 256,
  ROW_BYTES = 32, /* of what a block notes about a row */
  /* Of the kernel for a few rows. */
  FEW_ROWS = 16,
  MAX_FEW_ROWS = 8,     /* in one block */
  MAX_ROWS_BYTES = 256, /* of a thread's queries, and of its sums */
  LOADED_RUNS = 4,      /* of keys that a thread asks for at once, and of values */
  /* Of the kernel with tiles. */
  TILE_KEYS = 8, /* of a thread */
  MAX_TILE_ROWS_BYTES = 32,
  MAX_TILE_RUNS = 4,  /* of a thread's columns */
  MAX_SUMS_RUNS = 24, /* of all its sums */
  STAGE_ROW_BYTES = 8 * VECTOR_BYTES + VECTOR_BYTES,
  STAGE_VALUE_BYTES = 16 << 10,
  /* Of the kernel for halves. */
  FEW_HALF_ROWS = 2,
  FRAGMENT = 16, /* the side of the matrices that a warp multiplies */
  HALVES_KEYS = 64,
  MAX_HALVES_WIDTH = 256,
};

static int64_t real_bytes(const attention_constants *c) {
  return dtype_bytes(attention_real(&c->types));
}

/* The blocks that a multiprocessor should have room for, which bounds a thread's registers. */
static int resident_blocks(const attention_constants *c) {
  if (c->method == ATTEND_HALVES)
    return c->types.width + c->types.value_width > MAX_HALVES_WIDTH ? 1 : 3;
  if (c->method != ATTEND_FEW_ROWS)
    return 2;
  int64_t run = VECTOR_BYTES / dtype_bytes(c->types.key_dtype);
  int64_t columns = round_up(max64(c->types.width, c->types.value_width), c->team * run) / c->team;
  int64_t bytes = c->tile_rows * columns * real_bytes(c);
  return bytes > MAX_ROWS_BYTES / 2 ? 2 : 4;
}

/* As many as keep all the blocks on the card at once, with a few tiles of keys for each. */
static int64_t splits_of(const gpu_target *t, const attention_kernel *k) {
  int64_t room = (int64_t)t->multiprocessors * resident_blocks(&k->constants);
  int64_t tiles = ceil_div(k->layout.keys, k->constants.tile_keys);
  int64_t most = clamp64(min64(room / attention_items(k), tiles / 2), 1, MAX_SPLITS);
  return ceil_div(tiles, ceil_div(tiles, most));
}

static bool fit_few_rows(const gpu_target *t, attention_kernel *k) {
  attention_constants *c = &k->constants;
  int64_t run = VECTOR_BYTES / dtype_bytes(c->types.key_dtype), rows = attention_rows(&k->layout);
  int64_t runs = ceil_div(max64(c->types.width, c->types.value_width), run);
  c->team = clamp64(ceil_power_of_two(runs), MAX_FEW_ROWS, WARP_THREADS);
  runs = ceil_div(runs, c->team);
  int64_t row_bytes = runs * run * real_bytes(c);
  if (rows > FEW_ROWS || row_bytes > MAX_ROWS_BYTES)
    return false;
  c->method = ATTEND_FEW_ROWS;
  c->tile_rows = min64(ceil_power_of_two(rows), MAX_FEW_ROWS);
  while (c->tile_rows * row_bytes > MAX_ROWS_BYTES)
    c->tile_rows /= 2;
  c->tile_keys = THREADS / c->team * max64(LOADED_RUNS / runs, 1);
  c->tile_columns = c->types.value_width;
  k->splits = splits_of(t, k);
  return true;
}

/* The values that a stage holds: a power of two of them. */
static int64_t value_keys(const attention_constants *c) {
  return min64(STAGE_VALUE_BYTES / ceil_power_of_two(c->tile_columns * real_bytes(c)),
               c->tile_keys);
}

static int64_t tiles_bytes(const attention_constants *c) {
  int64_t stage = max64((c->tile_rows + c->tile_keys) * STAGE_ROW_BYTES,
                        value_keys(c) * c->tile_columns * real_bytes(c));
  return 2 * stage + c->tile_rows * (c->tile_keys * real_bytes(c) + VECTOR_BYTES);
}

/* In the time that a block takes for one row of each thread, and one tile of keys. */
static double time_of_tiles(const gpu_target *t, const attention_kernel *k, int64_t thread_rows) {
  const attention_layout *l = &k->layout;
  double blocks = (double)attention_items(k) * (double)k->splits / t->multiprocessors;
  double tiles = (double)ceil_div(ceil_div(l->keys, k->constants.tile_keys), k->splits);
  double each = (double)(thread_rows + 2) * (tiles + 1);
  return fmax(ceil(blocks), 1.4) * each + (k->splits > 1 ? 6 : 0);
}

static void fit_tiles(const gpu_target *t, attention_kernel *k) {
  attention_constants *c = &k->constants;
  int64_t run = VECTOR_BYTES / real_bytes(c), runs = ceil_div(c->types.value_width, run);
  c->method = ATTEND_IN_TILES;
  c->team = runs > MAX_SUMS_RUNS && t->dynamic_bytes > MAX_SHARED_BYTES ? 16 : 8;
  c->tile_keys = c->team * TILE_KEYS;
  runs = ceil_div(runs, c->team);
  runs = ceil_div(runs, ceil_div(runs, MAX_TILE_RUNS));
  c->tile_columns = runs * c->team * run;
  attention_kernel tried = *k;
  double least = INFINITY;
  for (int64_t rows = 1;
       rows * real_bytes(c) <= MAX_TILE_ROWS_BYTES && rows * runs <= MAX_SUMS_RUNS; rows *= 2) {
    tried.constants.tile_rows = THREADS / c->team * rows;
    tried.splits = splits_of(t, &tried);
    double time = time_of_tiles(t, &tried, rows);
    if (rows == 1 || (time < least && tiles_bytes(&tried.constants) <= t->dynamic_bytes)) {
      least = time;
      *k = tried;
    }
  }
}

/* Two stages, whose memory then takes the results of each warp. */
static int64_t halves_bytes(const attention_constants *c) {
  int64_t pitch = round_up(c->types.value_width, FRAGMENT) + 8;
  int64_t stage = c->tile_keys * (round_up(c->types.width, FRAGMENT) + 8 + pitch) * 2;
  return max64(2 * stage, THREADS / WARP_THREADS * FRAGMENT * (pitch + 2) * real_bytes(c));
}

static bool fit_halves(const gpu_target *t, attention_kernel *k) {
  attention_constants *c = &k->constants;
  int64_t rows = attention_rows(&k->layout);
  c->method = ATTEND_HALVES;
  c->tile_rows = clamp64(ceil_power_of_two(rows), FRAGMENT, THREADS / WARP_THREADS * FRAGMENT);
  c->tile_keys = HALVES_KEYS;
  c->tile_columns = c->types.value_width;
  k->splits = splits_of(t, k);
  return t->multiplies_halves && is_half(c->types.dtype) && rows > FEW_HALF_ROWS &&
         max64(c->types.width, c->types.value_width) <= MAX_HALVES_WIDTH &&
         halves_bytes(c) <= t->dynamic_bytes;
}

static void fit(const target *base, attention_kernel *k) {
  const gpu_target *t = (const gpu_target *)base;
  if (!fit_halves(t, k) && !fit_few_rows(t, k))
    fit_tiles(t, k);
}

static void generate(const target *t, const attention_constants *c, program *p, tiling *chosen) {
  (void)t;
  static const char *const codes[] = {[ATTEND_IN_TILES] = embedded_cuda_attention_tiles,
                                      [ATTEND_FEW_ROWS] = embedded_cuda_attention_few_rows,
                                      [ATTEND_HALVES] = embedded_cuda_attention_halves,
                                      [MERGE_SPLITS] = embedded_cuda_attention_merge};
  gpu_tiling *tile = (gpu_tiling *)chosen;
  *tile = (gpu_tiling){THREADS, .min_blocks = resident_blocks(c)};
  text_printf(&p->source, "#define THREADS %d\n#define MIN_BLOCKS %d\n#define TEAM %d\n", THREADS,
              tile->min_blocks, c->method == MERGE_SPLITS ? MERGING_TEAM : (int)c->team);
  tile->shared_bytes = (int)c->tile_rows * ROW_BYTES;
  tile->dynamic_bytes = c->method == ATTEND_IN_TILES ? (int)tiles_bytes(c)
                        : c->method == ATTEND_HALVES ? (int)halves_bytes(c)
                                                     : 0;
  text_printf(&p->source, "#define DYNAMIC_BYTES %d\n", tile->dynamic_bytes);
  if (c->method == ATTEND_IN_TILES)
    text_printf(&p->source, "#define VALUE_KEYS %d\n", (int)value_keys(c));
  attention_write(c,
                  (device_code){embedded_cuda_prelude, "", embedded_cuda_attention,
                                codes[c->method], embedded_cuda_entry},
                  p);
}

const attention_kernels gpu_attention = {fit, generate, THREADS / MERGING_TEAM};
