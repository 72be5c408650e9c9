/* Merges the states of a block's threads, and those of all the tiles before its own. */

/* Some successive points. If a row starts among them, the state is that of the last row alone. */
struct stretch {
  scan_state state;
#if POINTS_RANK > 1
  int restarts;
#else
  static const int restarts = 0;
#endif
};

INLINE stretch stretch_of(scan_state state, int restarts) {
#if POINTS_RANK > 1
  return {state, restarts};
#else
  return {state};
#endif
}

INLINE stretch join(stretch earlier, stretch later) {
  return stretch_of(later.restarts ? later.state : scan_merge(earlier.state, later.state),
                    earlier.restarts | later.restarts);
}

#define NOTHING stretch_of(scan_start(), 0)
#define SCAN_BLOCK(own) scan_team<stretch, join>(own, NOTHING, find_place(THREADS, 1), turn)

/* ---- Looking back. Tiles go in groups of THREADS. A note for each tile has the total of the tile
 * before it, or for the first of a group, of all before it. So the order of merging is fixed. ----
 */

enum { NOTE_WORDS = sizeof(in_words<scan_state>) / 4 };

/* Each word of a note has a tag beside it, so no fence is needed. */
INLINE void write_note(volatile u64 *note, stretch s) {
  const in_words<scan_state> both = words_of(s.state);
  FOR_LANES (NOTE_WORDS)
    note[l] = (u64)(1 + s.restarts) << 32 | both.words[l];
}

INLINE stretch await_note(const volatile u64 *note) {
  in_words<scan_state> both;
  u32 tag;
  do {
    tag = 2;
    FOR_LANES (NOTE_WORDS) {
      const u64 word = note[l];
      both.words[l] = (u32)word;
      tag = SMALLER(tag, (u32)(word >> 32));
    }
  } while (tag == 0);
  return stretch_of(both.state, tag - 1);
}

INLINE stretch look_back(u64 *notes, u32 tile, stretch total, int &turn) {
  const int thread = threadIdx.x, in_group = tile % THREADS;
  const u32 source = tile - in_group + thread;
  u64 *next = notes + ((i64)tile + 1) * NOTE_WORDS;
  if (thread == 0 && in_group < THREADS - 1)
    write_note(next, total);
  const stretch part =
      thread <= in_group && source > 0 ? await_note(notes + (i64)source * NOTE_WORDS) : NOTHING;
  const stretch before = SCAN_BLOCK(part).all;
  if (thread == 0 && in_group == THREADS - 1)
    write_note(next, join(before, total));
  return before;
}
