/* Scans together with the scans and reductions that read them. An item is a row, which it takes a
 * block of lanes at a time, or a block of columns. Each lane has its own state of each reduction.
 */
#define START_SCAN(s) \
  FOR_LANES (results) \
    s##_totals[l] = s##_rests[l] = s##_start();
#if BY_ROWS
#define CARRY_SCAN(s)
#else
#define CARRY_SCAN(s)                     \
  FOR_LANES (HAS_TOTALS(s) ? results : 0) \
    s##_carry(s##_totals + l, s##_rests + l);
#endif
#define START(r) START_STATES(r, states)
#define CARRY_STEPS_OF(r) CARRY_STATES(r, CARRY_IN_STEPS, states)
#define ADD_TOTALS(r) ADD_TOTALS_TO_STATES(r, states)
#define MERGE_HALVES(r) \
  FOR_LANES (left / 2)  \
    r[l] = r##_merge(r[l], r[l + (left + 1) / 2]);

KERNEL {
  const arguments a = *packed;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    index_t out[outputs_rank];
    locate(out, item, a.outputs, outputs_rank);
    out[INNER_AXIS] *= BY_ROWS ? 1 : BLOCK;
    const index_t results = BY_ROWS ? 1 : SMALLER(a.lane_extent - out[INNER_AXIS], BLOCK);
    const index_t states = BY_ROWS ? SMALLER(a.lane_extent, BLOCK) : results;
    EACH_SCAN(START_SCAN)
    EACH_REDUCTION(START)
    for (index_t step = 0; step < a.steps; step++) {
      const index_t count = BY_ROWS ? SMALLER(a.lane_extent - step * BLOCK, BLOCK) : results;
      HOLE(body);
      if (step % CARRY_STEPS == CARRY_STEPS - 1) {
        EACH_SCAN(CARRY_SCAN)
        EACH_REDUCTION(CARRY_STEPS_OF)
      }
    }
    EACH_REDUCTION(ADD_TOTALS)
    for (index_t left = states; BY_ROWS && left > 1; left = (left + 1) / 2) {
      EACH_REDUCTION(MERGE_HALVES)
    }
    HOLE(finish);
  }
}
