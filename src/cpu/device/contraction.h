/* An item is one split of the depth, for a tile of results. DEPTH steps of both operands at a time
 * are packed into scratch memory that fits the cache, and STRIP_ROWS rows of states at a time stay
 * in vector registers. With several splits, a second launch merges them in order. */
DEFINE_PARTIAL()

#define START(r) START_STATES(r, (rows + STRIP_ROWS - 1) / STRIP_ROWS * STRIP_ROWS * BLOCK)
#define ADD_TOTALS(r) ADD_TOTALS_TO_STATES(r, rows *BLOCK)
#define FOR_STRIP UNROLL for (int strip_row = 0; strip_row < STRIP_ROWS; strip_row++)
#define HOLD(r)                          \
  r##_state r##_rows[STRIP_ROWS][BLOCK]; \
  FOR_STRIP FOR_LANES (BLOCK) r##_rows[strip_row][l] = r[(top + strip_row) * BLOCK + l];
#define CARRY_ROWS(r)                             \
  FOR_STRIP FOR_TOTALS (r, CARRY_IN_STEPS, BLOCK) \
      r##_carry(r##_totals + (top + strip_row) * BLOCK + l, r##_rows[strip_row] + l);
#define PUT_BACK(r) \
  FOR_STRIP FOR_LANES (BLOCK) r[(top + strip_row) * BLOCK + l] = r##_rows[strip_row][l];
#define TAKE_PARTIAL(r)                  \
  FOR_LANES (rows *BLOCK)                \
    r[l] = r##_merge(r[l], theirs[l].r); \
  CARRY_STATES(r, CARRY_IN_MERGES_TOO, rows *BLOCK)
#define LEAVE_PARTIAL(r)  \
  FOR_LANES (rows *BLOCK) \
    mine[l].r = r[l];

/* A row of four vectors is too few to hide the latency of their adds. */
enum { STRIP_ROWS = sizeof(partial) * BLOCK <= 4 * VECTOR_BYTES ? 2 : 1 };
enum { STRETCH = CARRIES ? CARRY_STEPS : DEPTH };

KERNEL {
  arguments a = *packed;
  a.items = a.merging ? a.groups.value : a.items;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    const index_t split = quotient(item, a.groups), begin = split * a.split_length;
    const index_t end = a.merging ? 0 : begin + SMALLER(a.split_length, a.depth - begin);
    index_t at[outputs_rank];
    locate(at, item - split * a.groups.value, a.outputs, outputs_rank);
    const index_t inner = at[INNER_AXIS] * BLOCK, cross = at[CROSS_AXIS] * ROWS;
    const index_t count = SMALLER(a.inner_extent - inner, BLOCK);
    const index_t rows = SMALLER(a.cross_extent - cross, ROWS);
    EACH_REDUCTION(START)
    for (index_t start = begin; start < end; start += DEPTH) {
      const index_t steps = SMALLER(end - start, DEPTH);
      for (index_t row = 0; row < rows; row++) {
        HOLE(left);
      }
      for (index_t step = 0; step < steps; step++) {
        HOLE(right);
      }
      for (index_t top = 0; top < rows; top += STRIP_ROWS) {
        EACH_REDUCTION(HOLD)
        for (index_t first = 0; first < steps; first += STRETCH) {
          for (index_t step = first, last = SMALLER(first + STRETCH, steps); step < last; step++) {
            FOR_STRIP {
              const index_t row = SMALLER(top + strip_row, rows - 1);
              HOLE(accumulate); /* whole blocks: lanes past `count` compute on leftovers, unused */
            }
          }
          EACH_REDUCTION(CARRY_ROWS)
        }
        EACH_REDUCTION(PUT_BACK)
      }
    }
    for (i64 other = 0; SPLIT && a.merging && other < a.splits; other++) {
      const partial *theirs =
          (partial *)a.partials + (other * a.groups.value + item) * ROWS * BLOCK;
      EACH_REDUCTION(TAKE_PARTIAL)
    }
    EACH_REDUCTION(ADD_TOTALS)
    if (SPLIT && a.splits > 1 && !a.merging) {
      partial *mine = (partial *)a.partials + item * ROWS * BLOCK;
      EACH_REDUCTION(LEAVE_PARTIAL)
      continue;
    }
    for (index_t row = 0; row < rows; row++) {
      HOLE(finish);
    }
  }
}
