/* An item is a tile of results. DEPTH steps of both operands at a time are packed into scratch
 * memory that fits the cache, and one row of states at a time is held in vector registers. */

#define START(r)          \
  FOR_LANES (ROWS *BLOCK) \
    r[l] = r##_start();
#define HOLD(r)             \
  r##_state r##_row[BLOCK]; \
  FOR_LANES (BLOCK)         \
    r##_row[l] = r[row * BLOCK + l];
#define PUT_BACK(r) \
  FOR_LANES (BLOCK) \
    r[row * BLOCK + l] = r##_row[l];

KERNEL {
  const arguments a = *packed;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    index_t at[outputs_rank];
    locate(at, item, a.outputs, outputs_rank);
    const index_t inner = at[INNER_AXIS] * BLOCK, cross = at[CROSS_AXIS] * ROWS;
    const index_t count = SMALLER(a.inner_extent - inner, BLOCK);
    const index_t rows = SMALLER(a.cross_extent - cross, ROWS);
    EACH_REDUCTION(START)
    for (index_t start = 0; start < a.depth; start += DEPTH) {
      const index_t steps = SMALLER(a.depth - start, DEPTH);
      for (index_t row = 0; row < rows; row++) {
        HOLE(left);
      }
      for (index_t step = 0; step < steps; step++) {
        HOLE(right);
      }
      for (index_t row = 0; row < rows; row++) {
        EACH_REDUCTION(HOLD)
        for (index_t step = 0; step < steps; step++) {
          HOLE(accumulate); /* whole blocks: lanes past `count` compute on leftovers, unused */
        }
        EACH_REDUCTION(PUT_BACK)
      }
    }
    for (index_t row = 0; row < rows; row++) {
      HOLE(finish);
    }
  }
}
