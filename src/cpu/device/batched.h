/* An item takes SLOTS matrices of the batch through all the phases, in the first cache. */

/* A product is a function of its own, since only there may a sum be contracted with its terms. */
#define PRODUCT_0 static __attribute__((noinline)) void
#ifdef __clang__
#define PRODUCT_1 PRODUCT_0
#define CONTRACT_1 _Pragma("clang fp contract(fast)")
#else
#define PRODUCT_1 static __attribute__((noinline, optimize("fp-contract=fast"))) void
#define CONTRACT_1
#endif
#define CONTRACT_0

#define PARTS(whole, most) (((whole) + (most)-1) / (most))
#define EVEN_SHARE(whole, most) PARTS(whole, PARTS(whole, most))
#define POWER_OF_TWO_IN(n) ((n) >= 16 ? 16 : (n) >= 8 ? 8 : (n) >= 4 ? 4 : (n) >= 2 ? 2 : 1)
#define DEFINE_VECTOR(T)                                            \
  typedef T vector __attribute__((vector_size(lanes * sizeof(T)))); \
  typedef vector in_tile __attribute__((aligned(1), may_alias))
#define FOR_SUMS UNROLL for (int i = 0; i < height; i++) UNROLL for (int j = 0; j < vectors; j++)
#define COLUMN (first + SMALLER(j * lanes, span - lanes))
#define FACTOR(at, varies) \
  ((varies) ? (vector) * (const in_tile *)((at) + COLUMN) : *(at) - (vector){0})

/* Vectors run along the columns, and a few rows of sums stay in registers. The last vector, and the
 * last rows, overlap those before them. The five offsets are code in `item` and `step`. */
#define MULTIPLY(T, left_item, right_item, result_item, left_step, right_step)                    \
  enum {                                                                                          \
    registers = VECTOR_BYTES == 64 ? 24 : 12,                                                     \
    lanes = POWER_OF_TWO_IN(SMALLER(columns, VECTOR_BYTES / sizeof(T))),                          \
    vectors = EVEN_SHARE(PARTS(columns, lanes), registers / 6),                                   \
    span = SMALLER(vectors * lanes, columns),                                                     \
    height = EVEN_SHARE(rows, SMALLER(registers / vectors, 12)),                                  \
  };                                                                                              \
  DEFINE_VECTOR(T);                                                                               \
  ROLLED for (u32 item = 0; item < items; item++)                                                 \
      ROLLED for (int row = 0; row < rows; row += height)                                         \
          ROLLED for (int column = 0; column < columns; column += span) {                         \
    const i64 top = SMALLER(row, rows - height), first = SMALLER(column, columns - span);         \
    const T *a = left + (left_item) + top * left_row, *b = right + (right_item);                  \
    vector sums[height][vectors];                                                                 \
    FOR_SUMS sums[i][j] = (vector){0};                                                            \
    ROLLED for (u64 step = 0; step < steps; step++) {                                             \
      FOR_SUMS sums[i][j] += FACTOR(a + (left_step) + i * left_row, left_varies) *                \
                             FACTOR(b + (right_step), right_varies);                              \
    }                                                                                             \
    FOR_SUMS *(in_tile *)(result + (result_item) + (top + i) * result_row + COLUMN) = sums[i][j]; \
  }
#define ROLLED _Pragma("GCC unroll 1")

/* The lanes of one half of `a` and of `b`, in turn. */
#ifdef __clang__
#define INTERLEAVE(to, a, b, half) \
  UNROLL for (int l = 0; l < lanes; l++) to[l] = (l % 2 ? b : a)[(l + (half)*lanes) / 2]
#else
#define INTERLEAVE(to, a, b, half)                                           \
  {                                                                          \
    __typeof__(a == b) l;                                                    \
    __builtin_memcpy(&l,                                                     \
                     sizeof l[0] == 4 ? (void *)(const i32[]){LANE_NUMBERS}  \
                                      : (void *)(const i64[]){LANE_NUMBERS}, \
                     sizeof l);                                              \
    to = __builtin_shuffle(a, b, (l + (half)*lanes) / 2 + l % 2 * lanes);    \
  }
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#endif

/* Takes squares of vectors, which overlap at the ends. Interleaving the halves of a square as often
 * as its side has bits transposes it. */
#define TRANSPOSE(T, items, rows, columns, column_stride, row_stride, from, to)                   \
  ROLLED for (u32 item = 0; item < items; item++) {                                               \
    enum {                                                                                        \
      lanes =                                                                                     \
          POWER_OF_TWO_IN(SMALLER(SMALLER(rows, columns), SMALLER(VECTOR_BYTES / sizeof(T), 8)))  \
    };                                                                                            \
    DEFINE_VECTOR(T);                                                                             \
    ROLLED for (int row = 0; row < rows; row += lanes)                                            \
        ROLLED for (int column = 0; column < columns; column += lanes) {                          \
      const i64 top = SMALLER(row, rows - lanes), first = SMALLER(column, columns - lanes);       \
      vector square[4][lanes];                                                                    \
      UNROLL for (int i = 0; i < lanes; i++) square[0][i] =                                       \
          *(const in_tile *)(from + (first + i) * column_stride + top);                           \
      UNROLL for (int round = 0; round < __builtin_ctz(lanes); round++)                           \
          UNROLL for (int i = 0; i < lanes; i++) INTERLEAVE(                                      \
              square[round + 1][i], square[round][i / 2], square[round][(i + lanes) / 2], i % 2); \
      UNROLL for (int i = 0; i < lanes; i++) * (in_tile *)(to + (top + i) * row_stride + first) = \
          square[__builtin_ctz(lanes)][i];                                                        \
    }                                                                                             \
  }

HOLE(products);

KERNEL {
  const arguments a = *packed;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    index_t at[outputs_rank];
    locate(at, item, a.outputs, outputs_rank);
    /* The last item overlaps the one before it, and stores only the slots that are its own. */
    const index_t own = at[INNER_AXIS] * SLOTS;
    at[INNER_AXIS] = SMALLER(own, a.batch - SLOTS);
    const index_t repeated = own - at[INNER_AXIS];
    HOLE(body);
  }
}
