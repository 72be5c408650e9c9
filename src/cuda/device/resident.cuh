/* A team holds its whole row in registers, so memory is read once however many reductions follow
 * one another. */

#ifdef SLAB_LINES
/* The line that this thread brings into L2. */
struct later_line {
  run<outputs_rank, 1> column;
  index_t row;
  bool is_due;
};

INLINE later_line find_later_line(const arguments &a, u32 group, int part) {
  const u32 groups = SLAB_LINES * LINE_COLUMNS / TEAMS, slabs = gridDim.x / PARTS / groups;
  u32 line = (group % groups * PARTS + part) * THREADS + threadIdx.x;
  u32 slab = a.backwards ? group / groups - a.slab_lead : group / groups + a.slab_lead;
  later_line later;
  later.row = line / SLAB_LINES;
  later.is_due = slab < slabs && later.row < a.reduced_count;
  index_t first_line = later.is_due ? (index_t)slab * SLAB_LINES : 0;
  place_run<false>(later.column, (first_line + line % SLAB_LINES) * LINE_COLUMNS, a.output_count,
                   a.outputs);
  return later;
}
#endif

INLINE void place_runs(run<reduced_rank, WIDTH> *runs, int first, const arguments &a) {
  const int stride = PARTS * MEMBERS * WIDTH;
  ASSUME(first >= 0 && first <= stride - WIDTH && first % WIDTH == 0);
  FOR_LANES (RUNS) {
    index_t end = (l + 1) * stride <= SHORTEST_ROW ? SHORTEST_ROW : a.reduced_count;
    place_run<RAGGED>(runs[l], first + l * stride, end, a.reduced);
  }
}

/* A sector that two blocks each write a part of is slow. So strips of columns that would split
 * sectors overlap, and each stores the sectors that start in its first GROUP_STEP columns. */
INLINE bool owns_sector(index_t strip, int first_column) {
  return first_column < GROUP_STEP && (first_column >= 0 || strip == 0);
}

/* With many lanes the runs are placed anew: addresses kept from load to store would spill. */
#define FOLD(result, r, elements)                                                             \
  {                                                                                           \
    r##_state state = r##_start();                                                            \
    FOR_LANES (RUNS *WIDTH) {                                                                 \
      STEP(runs[l / WIDTH].alive &&l % WIDTH < runs[l / WIDTH].filled, r, state, elements[l], \
           first + l / WIDTH * stride + l % WIDTH);                                           \
    }                                                                                         \
    result = r##_finish(MERGE_ROW(r, state));                                                 \
    if (RUNS * WIDTH > 16)                                                                    \
      place_runs(runs, concealed(first), a);                                                  \
  }

KERNEL {
  const index_t group = (u32)block / PARTS;
  const int part = (u32)block % PARTS;
#if PARTS > 1
  join_cluster();
  int exchanges = 0;
#endif
  HOLE(prefetch);
  const team_place place = find_place(MEMBERS, SPACING);
  int turn = 0;
  run<outputs_rank, 1> out;
  place_run<false>(out, group * GROUP_STEP + place.team, a.output_count, a.outputs);
  const int first = (part * MEMBERS + place.member) * WIDTH, stride = PARTS * MEMBERS * WIDTH;
  run<reduced_rank, WIDTH> runs[RUNS];
  place_runs(runs, first, a);
  HOLE(body);
}
