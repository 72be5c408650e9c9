/* An item is a row, and the lanes are all of it, so what one reduction leaves for the next stays in
 * the cache. */

enum { FOLD_LANES = 32 };

#define FOLD(result, r, elements)                                      \
  {                                                                    \
    r##_state states[FOLD_LANES];                                      \
    index_t done = 0;                                                  \
    FOR_LANES (FOLD_LANES)                                             \
      states[l] = r##_start();                                         \
    for (; done + FOLD_LANES <= count; done += FOLD_LANES) {           \
      FOR_LANES (FOLD_LANES)                                           \
        states[l] = r##_step(states[l], elements[done + l], done + l); \
    }                                                                  \
    FOR_LANES (count - done)                                           \
      states[l] = r##_step(states[l], elements[done + l], done + l);   \
    UNROLL for (int half = FOLD_LANES / 2; half > 0; half /= 2) {      \
      FOR_LANES (half)                                                 \
        states[l] = r##_merge(states[l], states[l + half]);            \
    }                                                                  \
    result = r##_finish(states[0]);                                    \
  }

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
