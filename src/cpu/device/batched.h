/* An item takes INSTANCES matrices of the batch through all the phases, in the first cache. */

#define PARTS(whole, most) (((whole) + (most)-1) / (most))
#define EVEN_SHARE(whole, most) PARTS(whole, PARTS(whole, most))
#define POWER_OF_TWO_IN(n) ((n) >= 16 ? 16 : (n) >= 8 ? 8 : (n) >= 4 ? 4 : (n) >= 2 ? 2 : 1)
#define DEFINE_VECTOR(T)                                            \
  typedef T vector __attribute__((vector_size(lanes * sizeof(T)))); \
  typedef vector in_tile __attribute__((aligned(1), may_alias))
#define FOR_ROLLED(i, end, step) ROLLED for (u64 i = 0; i < (end); i += (step))
#define FOR_UNROLLED(i, end) UNROLL for (int i = 0; i < (end); i++)
#define FOR_SUMS(i, j)     \
  FOR_UNROLLED (i, height) \
    FOR_UNROLLED (j, vectors)
#define COLUMN (first + SMALLER(j * lanes, span - lanes))
#define AS_VECTOR(at) (*(in_tile *)(at))
#define FACTOR(at, varies) ((varies) ? (vector)AS_VECTOR((at) + COLUMN) : *(at) - (vector){0})

#define ADD_TERM(sum, a, b) \
  sum = is_fused && sizeof(vector) >= 16 ? multiply_add_vector(a, b, sum) : sum + (a) * (b)

/* Memory would be idle during the products, so each of their turns fetches its share of what the
 * next item will read and write. */
#define FETCH_SHARE(array, bytes)                                                   \
  PREFETCH(ahead##array, (product * turns + turn) * PARTS(bytes, PRODUCTS * turns), \
           PARTS(bytes, PRODUCTS * turns));

/* Vectors run along the columns, and a few rows of sums stay in registers. The last vector, and the
 * last rows, overlap those before them. The five offsets are code in `item` and `step`. */
#define MULTIPLY(T, left_item, right_item, result_item, left_step, right_step)                \
  enum {                                                                                      \
    registers = VECTOR_BYTES == 64 ? 24 : 12,                                                 \
    lanes = POWER_OF_TWO_IN(SMALLER(columns, VECTOR_BYTES / sizeof(T))),                      \
    vectors = EVEN_SHARE(PARTS(columns, lanes), registers / 6),                               \
    span = SMALLER(vectors * lanes, columns),                                                 \
    height = EVEN_SHARE(rows, SMALLER(registers / vectors, 12)),                              \
    turns = items * PARTS(rows, height) * PARTS(columns, span),                               \
  };                                                                                          \
  DEFINE_VECTOR(T);                                                                           \
  i64 turn = 0;                                                                               \
  FOR_ROLLED (item, items, 1)                                                                 \
    FOR_ROLLED (row, rows, height)                                                            \
      FOR_ROLLED (column, columns, span) {                                                    \
        const i64 top = SMALLER(row, rows - height), first = SMALLER(column, columns - span); \
        const T *a = left + (left_item) + top * left_row, *b = right + (right_item);          \
        EACH_FETCHED(FETCH_SHARE)                                                             \
        turn++;                                                                               \
        vector sums[height][vectors];                                                         \
        FOR_SUMS (i, j)                                                                       \
          sums[i][j] = (vector){0};                                                           \
        FOR_ROLLED (step, steps, 1)                                                           \
          FOR_SUMS (i, j)                                                                     \
            ADD_TERM(sums[i][j], FACTOR(a + (left_step) + i * left_row, left_varies),         \
                     FACTOR(b + (right_step), right_varies));                                 \
        FOR_SUMS (i, j)                                                                       \
          AS_VECTOR(result + (result_item) + (top + i) * result_row + COLUMN) = sums[i][j];   \
      }

/* The lanes of one half of `a` and of `b`, in turn. */
#ifdef __clang__
#define INTERLEAVE(to, a, b, half) \
  FOR_UNROLLED (l, lanes)          \
  to[l] = (l % 2 ? b : a)[(l + (half)*lanes) / 2]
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
#define TRANSPOSE(T, items, rows, columns, column_stride, row_stride, from, to)               \
  FOR_ROLLED (item, items, 1) {                                                               \
    enum { most = SMALLER(VECTOR_BYTES / sizeof(T), 8) };                                     \
    enum { lanes = POWER_OF_TWO_IN(SMALLER(SMALLER(rows, columns), most)) };                  \
    DEFINE_VECTOR(T);                                                                         \
    FOR_ROLLED (row, rows, lanes)                                                             \
      FOR_ROLLED (column, columns, lanes) {                                                   \
        const i64 top = SMALLER(row, rows - lanes), first = SMALLER(column, columns - lanes); \
        vector squares[4][lanes], *now = squares[0];                                          \
        FOR_UNROLLED (i, lanes)                                                               \
          now[i] = AS_VECTOR(from + (first + i) * column_stride + top);                       \
        FOR_UNROLLED (round, __builtin_ctz(lanes)) {                                          \
          FOR_UNROLLED (i, lanes)                                                             \
            INTERLEAVE(squares[round + 1][i], now[i / 2], now[(i + lanes) / 2], i % 2);       \
          now = squares[round + 1];                                                           \
        }                                                                                     \
        FOR_UNROLLED (i, lanes)                                                               \
          AS_VECTOR(to + (top + i) * row_stride + first) = now[i];                            \
      }                                                                                       \
  }

KERNEL {
  const arguments a = *packed;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    index_t at[outputs_rank];
    locate(at, item, a.outputs, outputs_rank);
    /* The last item overlaps the one before it, and stores only the instances that are its own. */
    const index_t own = at[INNER_AXIS] * INSTANCES;
    at[INNER_AXIS] = SMALLER(own, a.batch - INSTANCES);
    const index_t repeated = own - at[INNER_AXIS];
    HOLE(body);
  }
}
