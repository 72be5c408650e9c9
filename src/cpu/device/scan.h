/* A scan in one pass, a tile at a time. A tile is some steps: blocks of lanes along one row, or
 * rows of a block of columns. It is scanned by itself into the cache, and then merged with all
 * before it.
 *
 * An item is a whole row or block of columns, unless there are too few of those. Then it is a tile,
 * which waits for the tile before it. Tiles go by tickets, so that one has always started. */
int sched_yield(void);

typedef struct relay {
  _Alignas(LINE_BYTES) i64 tiles_done;
  scan_state states[]; /* a total for each column, and then what each could not hold */
} relay;

INLINE void await_tile(const relay *r, i64 tile) {
  for (int spins = 0; __atomic_load_n(&r->tiles_done, __ATOMIC_ACQUIRE) != tile; spins++)
    if (spins > 1 << 12)
      sched_yield();
}

#define STEP_FROM(state) scan_step(state, firsts[l], (HAS_SECONDS ? seconds : firsts)[l])

#define STEP_IN_GROUP states[l] = s = scan_merge(before, in_group = STEP_FROM(in_group)), l++

/* Gives the last state. Groups of four start afresh, so that few steps wait for the one before.
 * They are written out: GCC would apply an inner loop's UNROLL to the outer loop too. */
INLINE scan_state scan_block(scan_state *restrict states, const scan_element *firsts,
                             const scan_element *seconds, index_t count) {
  scan_state s = scan_start();
  index_t l = 0;
#pragma GCC unroll 2
  while (sizeof s <= 8 && l + 4 <= count) {
    const scan_state before = s;
    scan_state in_group = scan_start();
    STEP_IN_GROUP, STEP_IN_GROUP, STEP_IN_GROUP, STEP_IN_GROUP;
  }
  for (; l < count; l++)
    states[l] = s = STEP_FROM(s);
  return s;
}

KERNEL {
  const arguments a = *packed;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    const index_t turn =
        a.is_chained ? __atomic_fetch_add((i64 *)a.workspace, 1, __ATOMIC_RELAXED) : item;
    const index_t split = quotient(turn, a.groups), group = turn - split * a.groups.value;
    index_t out[outputs_rank];
    locate(out, group, a.outputs, outputs_rank);
    out[INNER_AXIS] *= BY_ROWS ? 1 : BLOCK;
    const index_t columns = BY_ROWS ? 1 : WHOLE(SMALLER(a.lane_extent - out[INNER_AXIS], BLOCK));
    relay *r = (relay *)((u64)a.workspace + LINE_BYTES + group * a.relay_bytes);
    scan_state *totals = a.is_chained ? r->states : own_states, *rests = totals + columns;
    FOR_LANES (split == 0 ? 2 * columns : 0)
      totals[l] = scan_start();

    const index_t begin = split * a.tile_steps;
    const index_t end = a.is_chained ? SMALLER(begin + a.tile_steps, a.steps) : a.steps;
    for (index_t first = begin; first < end; first += a.tile_steps) {
      const index_t last = SMALLER(first + a.tile_steps, end) - 1,
                    pitch = BY_ROWS ? BLOCK : columns;
#define COUNT_OF_STEP (BY_ROWS ? WHOLE(SMALLER(a.lane_extent - step * BLOCK, BLOCK)) : columns)
      scan_state row_total = scan_start();
      for (index_t step = first; step <= last; step++) {
        const index_t count = COUNT_OF_STEP;
        scan_state *restrict states = tile + (step - first) * pitch;
        HOLE(load);
        if (BY_ROWS) {
          step_starts[step - first] = row_total;
          row_total = scan_merge(row_total, scan_block(states, firsts, seconds, count));
        } else if (step == first) {
          FOR_LANES (count)
            states[l] = STEP_FROM(scan_start());
        } else {
          FOR_LANES (count)
            states[l] = STEP_FROM(states[l - pitch]);
        }
      }

      if (a.is_chained)
        await_tile(r, split);
      FOR_LANES (columns) {
        tile_starts[l] = totals[l];
        rests[l] = scan_merge(rests[l], BY_ROWS ? row_total : tile[(last - first) * pitch + l]);
        scan_carry(totals + l, rests + l);
      }
      if (a.is_chained)
        __atomic_store_n(&r->tiles_done, split + 1, __ATOMIC_RELEASE);

      for (index_t step = first; step <= last; step++) {
        const index_t count = COUNT_OF_STEP;
        const scan_state *restrict states = tile + (step - first) * pitch;
        const scan_state start =
            BY_ROWS ? scan_merge(*tile_starts, step_starts[step - first]) : *tile_starts;
#define SCANNED scan_finish(scan_merge(BY_ROWS ? start : tile_starts[l], states[l]))
        HOLE(body);
      }
    }
  }
  HOLE(close);
}
