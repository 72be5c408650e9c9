/* Fits the kernels of attention to the CPU. */
#include "kernel/attention.h"

#include <inttypes.h>

#include "core/integers.h"
#include "cpu/generate/skeleton.h"

extern const char embedded_cpu_prelude[], embedded_cpu_math[], embedded_cpu_entry[],
    embedded_cpu_attention[], embedded_cpu_attention_tiles[], embedded_cpu_attention_few_rows[],
    embedded_cpu_attention_merge[];

/* Chosen on an EPYC and a Xeon. */
enum {
  FEW_ROWS = 8,
  SHORT_TILE_ROWS = 16, /* a single vector of AVX-512 */
  TILE_ROWS = 128,
  TILE_KEYS = 96,        /* whole patches, of either height */
  MAX_TILE_WIDTH = 4096, /* past which the tiles would take too much memory */
  PADDING = 16,          /* of a row in a tile, at most */
  WANTED_TASKS = 48,
  MIN_SPLIT_TILES = 4,
  MERGED_ELEMENTS = 1 << 13,
};

static void fit(const target *t, attention_kernel *k) {
  (void)t;
  attention_constants *c = &k->constants;
  bool has_tiles = attention_rows(&k->layout) > FEW_ROWS &&
                   c->types.width + c->types.value_width <= MAX_TILE_WIDTH;
  c->method = has_tiles ? ATTEND_IN_TILES : ATTEND_FEW_ROWS;
  c->tile_rows = !has_tiles                                     ? FEW_ROWS
                 : attention_rows(&k->layout) > SHORT_TILE_ROWS ? TILE_ROWS
                                                                : SHORT_TILE_ROWS;
  c->types.is_aligned = false; /* it makes no difference here, so both share a kernel */
  c->tile_keys = TILE_KEYS;
  c->tile_columns = c->types.value_width;
  k->splits = max64(
      min64(WANTED_TASKS / attention_items(k), k->layout.keys / TILE_KEYS / MIN_SPLIT_TILES), 1);
  int64_t rows = min64(attention_rows(&k->layout), c->tile_rows);
  int64_t work = rows * min64(k->layout.keys / k->splits, MIN_TASK_WORK) *
                 min64(c->types.width + c->types.value_width, MIN_TASK_WORK);
  k->items_per_block = ceil_div(MIN_TASK_WORK, work);
}

static void generate(const target *t, const attention_constants *c, program *p, tiling *chosen) {
  (void)t;
  static const char *const codes[] = {[ATTEND_IN_TILES] = embedded_cpu_attention_tiles,
                                      [ATTEND_FEW_ROWS] = embedded_cpu_attention_few_rows,
                                      [MERGE_SPLITS] = embedded_cpu_attention_merge};
  int64_t rows = c->tile_rows + (c->method == ATTEND_IN_TILES ? TILE_KEYS : FEW_ROWS);
  int64_t length = c->types.width + c->types.value_width + TILE_KEYS + 2 * PADDING;
  int64_t bytes = rows * length * dtype_bytes(attention_real(&c->types));
  ((cpu_tiling *)chosen)->scratch_bytes = bytes;
  text_printf(&p->source, "#define SCRATCH_BYTES %" PRId64 "\n", bytes);
  attention_write(c,
                  (device_code){embedded_cpu_prelude, embedded_cpu_math, embedded_cpu_attention,
                                codes[c->method], embedded_cpu_entry},
                  p);
}

const attention_kernels cpu_attention = {fit, generate, MERGED_ELEMENTS};
