/* An item is one split of the reduced space, for one result (rows) or a block of them (columns).
 * Each lane has its own state, but for a row of integers or a search along one. With several splits
 * the items leave partial states, and a second launch merges those in order. The shape alone
 * decides all this, not the number of threads. */
DEFINE_PARTIAL()

#define START(r) START_STATES(r, states)
#define CARRY_STEPS_OF(r) CARRY_STATES(r, CARRY_IN_STEPS, states)
#define ADD_TOTALS(r) ADD_TOTALS_TO_STATES(r, states)
#define TAKE_PARTIAL(r)                  \
  FOR_LANES (results)                    \
    r[l] = r##_merge(r[l], theirs[l].r); \
  CARRY_STATES(r, CARRY_IN_MERGES_TOO, results)
#define LEAVE_PARTIAL(r) \
  FOR_LANES (results)    \
    mine[l].r = r[l];
#define START_FOLD(r) r##_state r##_folded = r##_start();
#define END_FOLD(r) \
  if (FOLDS)        \
    r[0] = r##_folded;
#define MERGE_HALVES(r) \
  FOR_LANES (left / 2)  \
    r[l] = r##_merge(r[l], r[l + (left + 1) / 2]);

/* A step that has decided one split of a row, plus 1. Later splits take it first, and so end at
 * once. It is only a hint, which launches may share: an earlier step can repeat harmlessly. */
static index_t deciding_step;
#define HINT __atomic_load_n(&deciding_step, __ATOMIC_RELAXED)
#define SET_HINT(step) __atomic_store_n(&deciding_step, step, __ATOMIC_RELAXED)

KERNEL {
  arguments a = *packed;
  a.items = a.merging ? a.groups.value : a.items;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    const index_t split = quotient(item, a.groups), group = item - split * a.groups.value;
    index_t out[outputs_rank], in[reduced_rank];
    locate(out, group, a.outputs, outputs_rank);
    out[INNER_AXIS] *= BY_ROWS ? 1 : BLOCK;
    const index_t results = BY_ROWS ? 1 : WHOLE(SMALLER(a.lane_extent - out[INNER_AXIS], BLOCK));
    const index_t states = !BY_ROWS            ? results
                           : SEARCHES || FOLDS ? 1
                                               : WHOLE(SMALLER(a.lane_extent, BLOCK));
    partial *mine = (partial *)a.partials;

    EACH_REDUCTION(START)
    if (SPLIT && a.merging) {
      for (i64 other = 0; other < a.splits; other++) {
        const partial *theirs = mine + (other * a.groups.value + group) * a.group_size;
        EACH_REDUCTION(TAKE_PARTIAL)
      }
      EACH_REDUCTION(ADD_TOTALS)
      if (EXITS)
        SET_HINT(0);
    } else {
      const index_t begin = split * a.split_length;
      const index_t end = begin + SMALLER(a.split_length, a.steps - begin);
      EACH_REDUCTION(START_FOLD)
      /* STREAMS steps take turns, a strip at a time. Each lane still sees them in order. */
      const index_t hint = EXITS && SPLIT ? HINT : 0;
      for (index_t first = hint && hint <= begin ? hint - 1 : begin, next; first < end;
           first = next) {
        next = EXITS && first < begin ? begin : SMALLER(end, (first / STREAMS + 1) * STREAMS);
        for (index_t turn = 0; turn < (STREAMS > 1 ? results : 1); turn += STRIP)
          for (index_t step = first; step < (STREAMS > 1 ? next : first + 1); step++) {
            locate(in, step, a.reduced, reduced_rank);
            in[reduced_rank - 1] *= BY_ROWS ? BLOCK : 1;
            const index_t lanes =
                BY_ROWS ? SMALLER(a.lane_extent - in[reduced_rank - 1], BLOCK) : results;
            HOLE(boundary);
            for (index_t strip = from + turn; strip < (STREAMS > 1 ? turn + 1 : to);
                 strip += STRIP) {
              const index_t count = SMALLER(to - strip, STRIP);
              HOLE(prefetch);
              HOLE(accumulate);
            }
          }
        if (IS_DECIDED) {
          if (SPLIT && a.splits > 1 && first >= begin)
            SET_HINT(first + 1);
          break;
        }
        if (next % CARRY_STEPS == 0) {
          EACH_REDUCTION(CARRY_STEPS_OF)
        }
      }
      EACH_REDUCTION(END_FOLD)
      EACH_REDUCTION(ADD_TOTALS)
      for (index_t left = states; BY_ROWS && left > 1; left = (left + 1) / 2) {
        EACH_REDUCTION(MERGE_HALVES)
      }
    }

    if (SPLIT && a.splits > 1 && !a.merging) {
      mine += item * a.group_size;
      EACH_REDUCTION(LEAVE_PARTIAL)
    } else {
      HOLE(finish);
    }
  }
}
