/* Scans of arrays of lanes, for the kernels in which scans share a loop with more work. */

/* Only a sum of f64 needs a total beside its running state. */
#define HAS_TOTALS(s) (sizeof(s##_state) == 8 && sizeof(s##_element) == 8)

enum { SCANNED_LANES = 256 }; /* at a time, after which a sum carries */

/* Small states are made and finished in vectors, and only merged one by one. Groups of four start
 * afresh, so that few merges wait for the one before. Large states take quick steps. */
#define DEFINE_SCAN_ALONG_LANES(s)                                                                 \
  INLINE s##_state s##_merge_in_place(s##_state running, s##_state *states, index_t count) {       \
    index_t l = 0;                                                                                 \
    for (; l + 4 <= count; l += 4) {                                                               \
      const s##_state two = s##_merge(states[l], states[l + 1]),                                   \
                      three = s##_merge(two, states[l + 2]);                                       \
      states[l] = s##_merge(running, states[l]);                                                   \
      states[l + 1] = s##_merge(running, two);                                                     \
      states[l + 2] = s##_merge(running, three);                                                   \
      states[l + 3] = running = s##_merge(running, s##_merge(three, states[l + 3]));               \
    }                                                                                              \
    for (; l < count; l++)                                                                         \
      states[l] = running = s##_merge(running, states[l]);                                         \
    return running;                                                                                \
  }                                                                                                \
  static __attribute__((noinline)) void s##_along_lanes(                                           \
      s##_state *total, s##_state *rest, s##_element *restrict results, const s##_element *firsts, \
      const s##_element *seconds, index_t count) {                                                 \
    s##_state running = *rest, states[sizeof running > 8 ? 1 : SCANNED_LANES];                     \
    if (sizeof running > 8) {                                                                      \
      index_t l = 0;                                                                               \
      while (l + 4 <= count)                                                                       \
        STEP_LANE(s, quick_step), STEP_LANE(s, quick_step), STEP_LANE(s, quick_step),              \
            STEP_LANE(s, step);                                                                    \
      while (l < count)                                                                            \
        STEP_LANE(s, step);                                                                        \
    }                                                                                              \
    for (index_t first = 0; sizeof running <= 8 && first < count; first += SCANNED_LANES) {        \
      const index_t lanes = SMALLER(count - first, SCANNED_LANES);                                 \
      const s##_state before = *total;                                                             \
      FOR_LANES (lanes)                                                                            \
        states[l] = s##_step(s##_start(), firsts[first + l], seconds[first + l]);                  \
      running = s##_merge_in_place(running, states, lanes);                                        \
      FOR_LANES (lanes)                                                                            \
        results[first + l] = s##_finish(HAS_TOTALS(s) ? s##_merge(before, states[l]) : states[l]); \
      if (HAS_TOTALS(s))                                                                           \
        s##_carry(total, &running);                                                                \
    }                                                                                              \
    *rest = running;                                                                               \
  }
#define STEP_LANE(s, step) \
  results[l] = s##_finish(running = s##_##step(running, firsts[l], seconds[l])), l++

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
#else
#define SCAN(s, results, firsts, seconds, count)                                          \
  FOR_LANES (count) {                                                                     \
    const s##_state state = s##_rests[l] = s##_step(s##_rests[l], firsts[l], seconds[l]); \
    results[l] = s##_finish(HAS_TOTALS(s) ? s##_merge(s##_totals[l], state) : state);     \
  }
#endif
