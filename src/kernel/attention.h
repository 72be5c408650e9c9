/* Attention as a back end gets it: arrays of five axes with strides, and the choice of a kernel. */
#ifndef AFC_KERNEL_ATTENTION_H
#define AFC_KERNEL_ATTENTION_H

#include "core/integers.h"
#include "kernel/emit/source.h"
#include "kernel/kernel_call.h"

/* In elements. A mask's columns are the keys. */
typedef struct strided {
  int64_t offset, outer, batch, head, row, column;
} strided;

/* The inputs of each call. One that is absent repeats the first. */
enum { INPUT_Q, INPUT_K, INPUT_V, INPUT_MASK, INPUT_COUNT, ATTENTION_INPUTS };
enum { NO_MASK = -1 };

/* kernel/device/attention.h repeats this. */
typedef struct attention_layout {
  int64_t outers, batches;
  int64_t key_heads, group; /* each head of k and v serves a group of q's */
  int64_t queries, keys;
  int64_t is_causal, has_count;
  double scale;
  strided q, k, v, mask, out;
} attention_layout;

typedef struct attention_types {
  int64_t dtype, key_dtype, mask_dtype; /* of q and the result; of k and v; or NO_MASK */
  int64_t width, value_width;
  int64_t is_aligned; /* each row of q, k and v is dense, and whole aligned vectors */
} attention_types;

/* The queries that share a head of k and v are its rows. */
static inline int64_t attention_rows(const attention_layout *l) { return l->queries * l->group; }
static inline int64_t attention_heads(const attention_layout *l) {
  return l->outers * l->batches * l->key_heads;
}

/* That of scores and sums. */
static inline afc_dtype attention_real(const attention_types *t) {
  return t->dtype == AFC_F64 ? AFC_F64 : AFC_F32;
}

/* ---- A library's ----
 *
 * It gets halves of one dtype, aligned and with positive strides, in one level of batches. A mask
 * is of floats, and its rows are aligned too. In place of a count it gets two rows of i32, which
 * have the queries and the keys of each batch. */

typedef struct attention_problem {
  attention_types types;
  attention_layout layout;
} attention_problem;

static inline int64_t attention_count_row(const attention_layout *l) {
  return round_up(l->batches, MAX_ALIGNMENT / sizeof(int32_t));
}

typedef struct attention_methods {
  library_call call; /* its settings are an attention_problem */
  afc_status (*accept)(device *, const attention_problem *, bool *is_accepted);
  /* From which it is faster than afc's own kernels: the queries of one head, the rows of all, and
   * the rows of one that pay for a count, which costs it a copy of k and v. */
  int64_t min_queries, min_rows, min_counted_rows;
} attention_methods;

/* ---- afc's own kernels ----
 *
 * A block takes a tile of one head's rows through the keys, and keeps a running softmax for each.
 * If that gives too few blocks, the keys are split. Each split then leaves a part for each row, and
 * a second kernel merges those. */

typedef enum attention_method {
  ATTEND_IN_TILES, /* two matrix products, for each tile of keys */
  ATTEND_FEW_ROWS, /* memory is the limit, so keys and values go straight into registers */
  ATTEND_HALVES,   /* the products of the tiles, on a GPU's tensor cores */
  MERGE_SPLITS,
} attention_method;

/* A part is a row of sums, the greatest score and the total weight, padded to stay aligned. */
enum { PART_EXTRA = 4 };

/* All that the source depends on. */
typedef struct attention_constants {
  attention_types types;
  int64_t method, is_split;
  int64_t tile_rows, tile_keys, tile_columns;
  int64_t team; /* on a GPU: the threads that share a row */
} attention_constants;

typedef struct attention_kernel {
  attention_constants constants;
  int64_t blocks, splits;
  int64_t items, items_per_block; /* an item is a tile of rows, in one split */
  attention_layout layout;
} attention_kernel;

typedef struct attention_merge {
  attention_constants constants;
  int64_t blocks, splits, rows;
} attention_merge;

typedef struct attention_kernels {
  /* Chooses the method, the tiles and the splits, from the types and the layout. */
  void (*fit)(const target *, attention_kernel *);
  void (*generate)(const target *, const attention_constants *, program *, tiling *);
  int64_t merged_elements; /* by a block of the second kernel */
} attention_kernels;

extern const kernel_call attention_call;

/* For each split. */
int64_t attention_items(const attention_kernel *k);

/* For a back end's `generate`, after it has defined its own constants: writes the source. */
void attention_write(const attention_constants *c, device_code code, program *p);

#endif
