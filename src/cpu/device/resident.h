/* An item is a row, and the lanes are all of it, so what one reduction leaves for the next stays in
 * the cache. */

enum { FOLD_LANES = 32 };

/* A function for each, since compilers make one of those that are the same. */
#define DEFINE_ROW_FOLD(r)                                                       \
  static __attribute__((noinline)) __typeof__(r##_finish(r##_start())) r##_fold( \
      const r##_element *elements, index_t count) {                              \
    r##_state r[FOLD_LANES], r##_totals[FOLD_LANES];                             \
    index_t done = 0;                                                            \
    START_STATES(r, FOLD_LANES)                                                  \
    for (; done + FOLD_LANES <= count; done += FOLD_LANES) {                     \
      FOR_LANES (FOLD_LANES)                                                     \
        r[l] = r##_step(r[l], elements[done + l], done + l);                     \
      if (done / FOLD_LANES % CARRY_STEPS == CARRY_STEPS - 1) {                  \
        CARRY_STATES(r, CARRY_IN_STEPS, FOLD_LANES)                              \
      }                                                                          \
    }                                                                            \
    FOR_LANES (LANE_UNIT >= FOLD_LANES ? 0 : count - done)                       \
      r[l] = r##_step(r[l], elements[done + l], done + l);                       \
    ADD_TOTALS_TO_STATES(r, FOLD_LANES)                                          \
    UNROLL for (int half = FOLD_LANES / 2; half > 0; half /= 2) {                \
      FOR_LANES (half)                                                           \
        r[l] = r##_merge(r[l], r[l + half]);                                     \
    }                                                                            \
    return r##_finish(r[0]);                                                     \
  }

EACH_REDUCTION(DEFINE_ROW_FOLD)
#define FOLD(result, r, elements) result = r##_fold(elements, count)

KERNEL {
  const arguments a = *packed;
  const index_t count = a.lane_extent;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    index_t at[outputs_rank];
    locate(at, item, a.outputs, outputs_rank);
    HOLE(body);
  }
  HOLE(close);
}
