/* Attention as two matrix products for each tile of keys. The lanes run along the rows, a strip of
 * up to two vectors at a time, so the softmax never crosses lanes and keys and values need no
 * transposing.
 */

enum {
  STRIP = SMALLER(2 * LANES, TILE_ROWS),
  VECTORS = STRIP / LANES,
  STRIPS = TILE_ROWS / STRIP,
#if VECTOR_BYTES == 64 || defined(__aarch64__)
  HEIGHT = 8, /* of the patch of a product that stays in registers */
#else
  HEIGHT = 6,
#endif
  COLUMNS = CEIL_DIV(VALUE_WIDTH, HEIGHT) * HEIGHT,
};

typedef struct strip {
  real q[WIDTH][STRIP], sums[COLUMNS][STRIP], greatest[STRIP], totals[STRIP];
} strip;

typedef struct tiles {
  strip strips[STRIPS];
  real scores[TILE_KEYS][STRIP];
  real k[TILE_KEYS][WIDTH], v[TILE_KEYS][COLUMNS];
  MASK_ITEM masks[TILE_KEYS][STRIP];
  row rows[TILE_ROWS];
} tiles;
_Static_assert(sizeof(tiles) <= SCRATCH_BYTES, "the launch asks for this");

#define FOR_PATCH(i, j)   \
  FOR_INDICES (i, HEIGHT) \
  UNROLL for (int j = 0; j < VECTORS; j++)

INLINE void multiply_patch(vector patch[HEIGHT][VECTORS], const real *left, i64 row_step,
                           i64 depth_step, const real *right, i64 depth) {
  FOR_PATCH (i, j)
    patch[i][j] = (vector){0};
  _Pragma("GCC unroll 2") for (i64 at = 0; at < depth; at++) {
    FOR_PATCH (i, j)
      patch[i][j] = multiply_add_vector(left[i * row_step + at * depth_step] - (vector){0},
                                        ((const vector *)right)[VECTORS * at + j], patch[i][j]);
  }
}

static __attribute__((noinline)) void find_scores(tiles *t, const strip *own, int keys,
                                                  real scale) {
  for (int key = 0; key < keys; key += HEIGHT) {
    vector patch[HEIGHT][VECTORS];
    multiply_patch(patch, t->k[key], WIDTH, 1, own->q[0], WIDTH);
    FOR_PATCH (i, j)
      ((vector *)t->scores[key + i])[j] = patch[i][j] * scale;
  }
}

static __attribute__((noinline)) void add_values(const tiles *t, strip *own, int keys,
                                                 const real *factors) {
  for (i64 column = 0; column < COLUMNS; column += HEIGHT) {
    vector patch[HEIGHT][VECTORS], (*sums)[VECTORS] = (vector(*)[VECTORS])own->sums[column];
    multiply_patch(patch, &t->v[0][column], 1, COLUMNS, t->scores[0], keys);
    FOR_PATCH (i, j)
      sums[i][j] = multiply_add_vector(sums[i][j], ((const vector *)factors)[j], patch[i][j]);
  }
}

/* Not unrolled, or the compiler would vectorize the loop around it. */
#define FOR_STRIP() ROLLED FOR_LANES (STRIP)

INLINE void hide_scores(tiles *t, const arguments *a, const row *rows, i64 first, int keys) {
  const int has_one_mask = !a->mask.row && (a->group == 1 || !a->mask.head);
  for (int l = 0; HAS_MASK && !has_one_mask && l < STRIP; l++) {
    const MASK_ITEM *mask = rows[l].mask + first * a->mask.column;
    _Pragma("GCC unroll 4") for (int key = 0; key < keys; key++) t->masks[key][l] =
        mask[key * a->mask.column];
  }
  for (int key = 0; HAS_MASK && key < keys; key++) {
    const MASK_ITEM shared = rows->mask[(first + key) * a->mask.column];
    if (has_one_mask)
      FOR_STRIP()
    t->scores[key][l] = masked(t->scores[key][l], shared);
    else FOR_STRIP() t->scores[key][l] = masked(t->scores[key][l], t->masks[key][l]);
  }
  if (rows->end_key < first + keys)
    for (int l = 0; l < STRIP; l++)
      for (i64 key = LARGER(rows[l].end_key - first, 0); key < keys; key++)
        t->scores[key][l] = HIDDEN;
}

/* Turns the scores into weights, and gives the factors for what was added up before. */
INLINE void weigh(tiles *t, strip *own, int keys, real *factors) {
  real most[STRIP], totals[STRIP] = {0};
  FOR_STRIP()
  most[l] = own->greatest[l];
  for (int key = 0; key < keys; key++)
    FOR_STRIP()
  most[l] = LARGER(t->scores[key][l], most[l]);
  FOR_STRIP() {
    factors[l] = exponent_of(own->greatest[l], shift_of(most[l]));
    own->greatest[l] = most[l];
    most[l] = shift_of(most[l]);
  }
  for (int key = 0; key < keys; key++)
    FOR_STRIP()
  t->scores[key][l] = exponent_of(t->scores[key][l], most[l]);
  exponential_lanes(factors, factors, STRIP);
  exponential_lanes(t->scores[0], t->scores[0], keys * STRIP);
  for (int key = 0; key < keys; key++)
    FOR_STRIP()
  totals[l] += t->scores[key][l];
  FOR_STRIP()
  own->totals[l] = multiply_add(own->totals[l], factors[l], totals[l]);
}

INLINE void attend(const arguments a, const share s, char *scratch) {
  tiles *t = (tiles *)scratch;
  const int strips = CEIL_DIV(s.rows, STRIP);
  for (int place = 0; place < strips * STRIP; place++) {
    strip *own = &t->strips[place / STRIP];
    const row r = t->rows[place] = find_row(&a, &s, place);
    for (i64 at = 0; at < WIDTH; at++)
      own->q[at][place % STRIP] = widen(r.q[at * a.q.column]);
    own->greatest[place % STRIP] = HIDDEN;
    own->totals[place % STRIP] = 0;
  }
  for (int i = 0; i < strips; i++)
    __builtin_memset(t->strips[i].sums, 0, sizeof t->strips->sums);

  for (i64 first = s.first_key; first < s.end_key; first += TILE_KEYS) {
    const int all_keys = SMALLER(s.end_key - first, TILE_KEYS);
    for (int key = 0; key < all_keys; key++) {
      PREFETCH(s.k, (first + key + LEAD) * a.k.row, WIDTH);
      PREFETCH(s.v, (first + key + LEAD) * a.v.row, VALUE_WIDTH);
      widen_row(t->k[key], s.k + (first + key) * a.k.row, a.k.column, WIDTH);
      widen_row(t->v[key], s.v + (first + key) * a.v.row, a.v.column, VALUE_WIDTH);
      for (i64 column = VALUE_WIDTH; column < COLUMNS; column++)
        t->v[key][column] = 0;
    }
    for (int key = all_keys; key % HEIGHT; key++)
      __builtin_memset(t->k[key], 0, sizeof *t->k);
    for (int i = 0; i < strips; i++) {
      const row *rows = t->rows + i * STRIP;
      if (rows[STRIP - 1].end_key <= first)
        continue;
      const int keys = SMALLER(rows[STRIP - 1].end_key - first, TILE_KEYS);
      real factors[STRIP];
      find_scores(t, &t->strips[i], keys, a.scale);
      hide_scores(t, &a, rows, first, keys);
      weigh(t, &t->strips[i], keys, factors);
      add_values(t, &t->strips[i], keys, factors);
    }
  }

  for (int place = 0; place < s.rows; place++) {
    const strip *own = &t->strips[place / STRIP];
    const real total = own->totals[place % STRIP];
    result *out = t->rows[place].out;
    FOR_LANES (VALUE_WIDTH)
      out[l] = result_of(own->sums[l][place % STRIP], total);
    end_row(out, own->greatest[place % STRIP], total);
  }
}

KERNEL {
  const arguments a = *packed;
  FOR_TASK_ITEMS (item)
    attend(a, find_share(&a, item), scratch);
}
