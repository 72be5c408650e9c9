/* What the kernels of attention share on both devices. kernel/attention.h describes them. */

#if IS_F64
typedef f64 real;
#define multiply_add multiply_add_f64
#else
typedef f32 real;
#define multiply_add multiply_add_f32
#endif

/* A kernel meets only one of the two kinds of halves. */
#if IS_BF16
#define widen_half(bits) widen_bf16(unpack_bf16(bits))
#define narrow_half(x) pack_bf16(narrow_bf16(x))
#else
#define widen_half(bits) widen_f16(unpack_f16(bits))
#define narrow_half(x) pack_f16(narrow_f16(x))
#endif
#define widen(x) (sizeof(x) == 2 ? (real)widen_half((u16)(x)) : (real)(x))

#define HIDDEN (-(real)F32_INFINITY) /* the score of a key that is not seen */
#define FOR_INDICES(i, count) UNROLL for (int i = 0; i < (count); i++)
#define CEIL_DIV(a, b) (((a) + (b)-1) / (b))

/* What is taken from a row's scores, so that their exponentials do not overflow. */
INLINE real shift_of(real greatest) { return greatest == HIDDEN ? 0 : greatest; }

#if SPLIT && !MERGES
typedef real result;
INLINE result result_of(real sum, real total) { return sum; }
#else
typedef QUERY result;
INLINE result result_of(real sum, real total) {
  const real mean = total == 0 ? 0 : sum * (1 / total);
  return sizeof(result) == 2 ? (result)narrow_half((f32)mean) : (result)mean;
}
#endif

#if MERGES
typedef struct arguments {
  i64 backwards;
  const real *parts;
  result *out;
  i64 blocks, splits, rows;
} arguments;
#else
typedef struct strided {
  i64 offset, outer, batch, head, row, column;
} strided;

typedef struct arguments {
  i64 backwards;
  const QUERY *all_q;
  const KEY *all_k, *all_v;
  const MASK_ITEM *all_masks;
  const i64 *count;
  result *all_out;
  i64 blocks, splits, items, items_per_task;
  i64 outers, batches, key_heads, group, queries, keys, is_causal, has_count;
  f64 scale;
  strided q, k, v, mask, out;
} arguments;

/* The work of one block. */
typedef struct share {
  i64 outer, batch, head, split;
  i64 first_row, rows, first_column;
  i64 count, first_key, end_key; /* all the keys that exist, and the block's own */
  const KEY *k, *v;
} share;

INLINE i64 take_digit(i64 *number, i64 base) {
  const i64 rest = *number / base, digit = *number - rest * base;
  *number = rest;
  return digit;
}

INLINE i64 head_offset(const strided *x, const share *s, i64 head) {
  return x->offset + s->outer * x->outer + s->batch * x->batch + head * x->head;
}

INLINE i64 keys_seen(const arguments *a, const share *s, i64 query) {
  return a->is_causal ? LARGER(s->count - (a->queries - 1 - query), 0) : s->count;
}

/* Neighbouring blocks read the same keys. Under a causal mask the longest tiles go first instead,
 * so that the short ones fill the gaps at the end. */
INLINE share find_share(const arguments *a, i64 block) {
  const i64 rows = a->queries * a->group, tiles = CEIL_DIV(rows, TILE_ROWS);
  share s;
  s.first_column = take_digit(&block, CEIL_DIV(VALUE_WIDTH, TILE_COLUMNS)) * TILE_COLUMNS;
  const int is_triangular = a->is_causal && a->queries > TILE_KEYS;
  const i64 tile = is_triangular ? 0 : take_digit(&block, tiles);
  s.head = take_digit(&block, a->key_heads);
  s.split = SPLIT ? take_digit(&block, a->splits) : 0;
  s.batch = take_digit(&block, a->batches);
  s.outer = take_digit(&block, a->outers);
  s.first_row = (is_triangular ? tiles - 1 - block : tile) * TILE_ROWS;
  s.rows = SMALLER(rows - s.first_row, TILE_ROWS);
  s.count = a->has_count ? LARGER(SMALLER(*a->count, a->keys), 0) : a->keys;
  const i64 seen = keys_seen(a, &s, (s.first_row + s.rows - 1) / a->group);
  const i64 length = SPLIT ? CEIL_DIV(CEIL_DIV(seen, TILE_KEYS), a->splits) * TILE_KEYS : seen;
  s.first_key = s.split * length;
  s.end_key = SMALLER(s.first_key + length, seen);
  s.k = a->all_k + head_offset(&a->k, &s, s.head);
  s.v = a->all_v + head_offset(&a->v, &s, s.head);
  return s;
}

typedef struct row {
  const QUERY *q;
  const MASK_ITEM *mask;
  result *out;
  i64 end_key;
} row;

/* A row of the block's tile. Those past the end repeat the last. */
INLINE row find_row(const arguments *a, const share *s, i64 place) {
  i64 query = s->first_row + SMALLER(place, s->rows - 1);
  const i64 head = s->head * a->group + take_digit(&query, a->group);
  row r;
  r.q = a->all_q + head_offset(&a->q, s, head) + query * a->q.row;
  r.mask = a->all_masks + head_offset(&a->mask, s, head) + query * a->mask.row;
  r.out = a->all_out + head_offset(&a->out, s, head) + query * a->out.row +
          s->split * (a->outers * a->out.outer);
  r.end_key = SMALLER(keys_seen(a, s, query), s->end_key);
  return r;
}

INLINE real masked(real score, MASK_ITEM mask) {
  return sizeof mask == 1 ? (mask ? score : HIDDEN) : score + widen(mask);
}

INLINE void end_row(result *out, real greatest, real total) {
#if SPLIT
  out[VALUE_WIDTH] = greatest;
  out[VALUE_WIDTH + 1] = total;
#endif
}
#endif
