/* Attention for a few rows. The lanes run along the width, and each key and value is read once for
 * all the rows, four at a time. */

enum { KEYS = 4, PADDED_WIDTH = CEIL_DIV(WIDTH, LANES) * LANES };

typedef struct tiles {
  real scores[TILE_ROWS][TILE_KEYS];
  real q[TILE_ROWS][PADDED_WIDTH], k[KEYS][PADDED_WIDTH];
  real sums[TILE_ROWS][VALUE_WIDTH], v[KEYS][VALUE_WIDTH];
} tiles;
_Static_assert(sizeof(tiles) <= SCRATCH_BYTES, "the launch asks for this");

/* A key or a value as dense reals: where it is, or else in `spare`. */
INLINE const real *dense_row(const KEY *from, i64 stride, i64 width, int is_whole, real *spare) {
  if (sizeof(KEY) == sizeof(real) && stride == 1 && is_whole)
    return (const real *)from;
  widen_row(spare, from, stride, width);
  return spare;
}

/* Keys and values take turns, which a Xeon's own prefetching follows badly. */
INLINE void prefetch_rows(const KEY *first, i64 step, i64 width) {
  ROLLED for (int i = 0; i < KEYS; i++) PREFETCH(first, (LEAD + i) * step, width);
}

INLINE real add_lanes(vector x) {
  typedef real quarter __attribute__((vector_size(16)));
  union {
    vector whole;
    quarter parts[VECTOR_BYTES / 16];
  } both = {x};
  quarter sum = both.parts[0];
  UNROLL for (int i = 1; i < VECTOR_BYTES / 16; i++) sum += both.parts[i];
  return IS_F64 ? sum[0] + sum[1] : (sum[0] + sum[2 - 2 * IS_F64]) + (sum[1] + sum[3 - 2 * IS_F64]);
}

/* Keys past the end repeat the last, and are hidden afterwards. */
INLINE void find_scores(tiles *t, const arguments *a, const share *s, i64 first, int keys) {
  for (int key = 0; key < keys; key += KEYS) {
    const real *k[KEYS];
    prefetch_rows(s->k + (first + key) * a->k.row, a->k.row, WIDTH);
    for (int i = 0; i < KEYS; i++)
      k[i] = dense_row(s->k + (first + SMALLER(key + i, keys - 1)) * a->k.row, a->k.column, WIDTH,
                       WIDTH == PADDED_WIDTH, t->k[i]);
    for (int r = 0; r < s->rows; r++) {
      vector dots[KEYS] = {0};
      for (i64 at = 0; at < PADDED_WIDTH; at += LANES)
        FOR_INDICES (i, KEYS)
          dots[i] = multiply_add_vector(*(const vector *)(t->q[r] + at),
                                        *(const vector *)(k[i] + at), dots[i]);
      FOR_INDICES (i, KEYS)
        t->scores[r][key + i] = add_lanes(dots[i]) * (real)a->scale;
    }
  }
}

/* Turns a row's scores into weights, and gives the factor for what was added up before. */
INLINE real weigh(real *scores, int keys, real *greatest, real *total) {
  real most[LANES], before = *greatest;
  vector totals = {0};
  FOR_LANES (LANES)
    most[l] = before;
  for (int key = 0; key < keys; key += LANES)
    ROLLED FOR_LANES (LANES) most[l] = LARGER(scores[key + l], most[l]);
  for (int l = 0; l < LANES; l++)
    *greatest = LARGER(most[l], *greatest);
  const real shift = shift_of(*greatest), factor = exponential(exponent_of(before, shift));
  FOR_LANES (keys)
    scores[l] = exponent_of(scores[l], shift);
  exponential_lanes(scores, scores, keys);
  for (int key = 0; key < keys; key += LANES)
    totals += *(const vector *)(scores + key);
  *total = multiply_add(*total, factor, add_lanes(totals));
  return factor;
}

INLINE void add_values(tiles *t, const arguments *a, const share *s, i64 first, int keys) {
  for (int key = 0; key < keys; key += KEYS) {
    const real *v[KEYS];
    prefetch_rows(s->v + (first + key) * a->v.row, a->v.row, VALUE_WIDTH);
    for (int i = 0; i < KEYS; i++)
      v[i] = dense_row(s->v + (first + SMALLER(key + i, keys - 1)) * a->v.row, a->v.column,
                       VALUE_WIDTH, 1, t->v[i]);
    for (int r = 0; r < s->rows; r++) {
      real weights[KEYS];
      FOR_INDICES (i, KEYS)
        weights[i] = t->scores[r][key + i];
      FOR_LANES (VALUE_WIDTH) {
        real sum = weights[0] * v[0][l];
        UNROLL for (int i = 1; i < KEYS; i++) sum = multiply_add(weights[i], v[i][l], sum);
        t->sums[r][l] += sum;
      }
    }
  }
}

INLINE void attend(const arguments a, const share s, char *scratch) {
  tiles *t = (tiles *)scratch;
  row rows[TILE_ROWS];
  real greatest[TILE_ROWS], totals[TILE_ROWS];
  for (int r = 0; r < s.rows; r++) {
    rows[r] = find_row(&a, &s, r);
    for (i64 at = 0; at < PADDED_WIDTH; at++)
      t->q[r][at] = at < WIDTH ? widen(rows[r].q[at * a.q.column]) : 0;
    __builtin_memset(t->sums[r], 0, sizeof *t->sums);
    greatest[r] = HIDDEN;
    totals[r] = 0;
  }
  if (WIDTH < PADDED_WIDTH)
    __builtin_memset(t->k, 0, sizeof t->k);

  for (i64 first = s.first_key; first < s.end_key; first += TILE_KEYS) {
    const int keys = SMALLER(s.end_key - first, TILE_KEYS), padded = (keys + 15) & -16;
    find_scores(t, &a, &s, first, keys);
    for (int r = 0; r < s.rows; r++) {
      real *scores = t->scores[r];
      for (int key = 0; HAS_MASK && key < keys; key++)
        scores[key] = masked(scores[key], rows[r].mask[(first + key) * a.mask.column]);
      for (i64 key = LARGER(rows[r].end_key - first, 0); key < padded; key++)
        scores[key] = HIDDEN;
      const real factor = weigh(scores, padded, &greatest[r], &totals[r]);
      FOR_LANES (VALUE_WIDTH)
        t->sums[r][l] *= factor;
    }
    add_values(t, &a, &s, first, keys);
  }

  for (int r = 0; r < s.rows; r++) {
    FOR_LANES (VALUE_WIDTH)
      rows[r].out[l] = result_of(t->sums[r][l], totals[r]);
    end_row(rows[r].out, greatest[r], totals[r]);
  }
}

KERNEL {
  const arguments a = *packed;
  FOR_TASK_ITEMS (item)
    attend(a, find_share(&a, item), scratch);
}
