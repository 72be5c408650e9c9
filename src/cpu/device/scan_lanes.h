/* Scans of arrays of lanes, for the kernels in which scans share a loop with more work. */

/* Gives the state of the lanes alone. Groups of four start afresh, so that few steps wait for the
 * one before. They are written out: GCC would apply an inner loop's UNROLL to the outer loop too.
 */
#define STEP_IN_GROUP(s, step)                            \
  in_group = s##_##step(in_group, firsts[l], seconds[l]); \
  results[l++] = s##_finish(s##_merge(before_group, in_group));
#define DEFINE_SCAN_ALONG_LANES(s)                                                                 \
  static __attribute__((noinline)) void s##_along_lanes(                                           \
      s##_state *total, s##_state *rest, s##_element *restrict results, const s##_element *firsts, \
      const s##_element *seconds, index_t count) {                                                 \
    for (index_t l = 0; l < count;) {                                                              \
      const index_t end = SMALLER(l + 4 * CARRY_STEPS, count);                                     \
      const s##_state before = *total;                                                             \
      s##_state running = *rest;                                                                   \
      while (l + 4 <= end) {                                                                       \
        const s##_state before_group = s##_merge(before, running);                                 \
        s##_state in_group = s##_start();                                                          \
        STEP_IN_GROUP(s, quick_step)                                                               \
        STEP_IN_GROUP(s, quick_step) STEP_IN_GROUP(s, quick_step) STEP_IN_GROUP(s, step) running = \
            s##_merge(running, in_group);                                                          \
      }                                                                                            \
      for (; l < end; l++) {                                                                       \
        running = s##_step(running, firsts[l], seconds[l]);                                        \
        results[l] = s##_finish(s##_merge(before, running));                                       \
      }                                                                                            \
      *rest = running;                                                                             \
      s##_carry(total, rest);                                                                      \
    }                                                                                              \
  }

#if BY_ROWS
EACH_SCAN(DEFINE_SCAN_ALONG_LANES)
#endif

#if IS_RESIDENT
#define SCAN(s, results, firsts, seconds, count)                     \
  {                                                                  \
    s##_state total = s##_start(), rest = total;                     \
    s##_along_lanes(&total, &rest, results, firsts, seconds, count); \
  }
#elif BY_ROWS
#define SCAN(s, results, firsts, seconds, count) \
  s##_along_lanes(s##_totals, s##_rests, results, firsts, seconds, count)
#else /* Only a sum of f64 needs a total beside its running state. */
#define HAS_TOTALS(s) (sizeof(s##_state) == 8 && sizeof(s##_element) == 8)
#define SCAN(s, results, firsts, seconds, count)                                          \
  FOR_LANES (count) {                                                                     \
    const s##_state state = s##_rests[l] = s##_step(s##_rests[l], firsts[l], seconds[l]); \
    results[l] = s##_finish(HAS_TOTALS(s) ? s##_merge(s##_totals[l], state) : state);     \
  }
#endif
