/* An item is a block of rows, with a lane for each. See kernel/emit/stages.h. */
#define START(r) START_STATES(r, count)
#define CARRY_STEPS_OF(r) CARRY_STATES(r, CARRY_IN_STEPS, count)
#define ADD_TOTALS(r) ADD_TOTALS_TO_STATES(r, count)

#define FOR_STEPS for (index_t step = 0; step < a.steps; step++)

KERNEL {
  const arguments a = *packed;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    index_t at[outputs_rank];
    locate(at, item, a.outputs, outputs_rank);
    at[INNER_AXIS] *= BLOCK;
    const index_t count = SMALLER(a.lane_extent - at[INNER_AXIS], BLOCK);
    EACH_REDUCTION(START)
    HOLE(body);
  }
}
