/* Scans together with the scans and reductions that read them. A team takes a row in chunks, and
 * each member LANES successive elements of a chunk, so that a scan merges one state for each
 * member. */
#define LANES (RUNS * WIDTH)
#define CHUNK (PARTS * MEMBERS * LANES)

/* ---- Merging along a row ---- */

#define SCAN_ROW(s, state) \
  SCAN_PARTS(s, (scan_team<s##_state, s##_merge>(state, s##_start(), place, turn)))

#define FOLD(result, r, elements)                         \
  {                                                       \
    r##_state state = r##_start();                        \
    FOR_LANES (LANES) {                                   \
      STEP(l < filled, r, state, elements[l], first + l); \
    }                                                     \
    result = r##_finish(MERGE_ROW(r, state));             \
  }

#define STEP_LANE(s, firsts, seconds)                                           \
  state = l % 4 == 3 || l == LANES - 1 ? s##_step(state, firsts[l], seconds[l]) \
                                       : s##_quick_step(state, firsts[l], seconds[l])

/* A thread with a row of its own needs no totals of chunks, if its state is wider than the data. */
#define SCAN(s, results, firsts, seconds, count)                                \
  {                                                                             \
    const bool is_alone = MEMBERS == 1 && sizeof(s##_element) < 8;              \
    s##_state state = is_alone ? s##_total : s##_start();                       \
    if (!is_alone) {                                                            \
      FOR_LANES (LANES)                                                         \
        STEP_LANE(s, firsts, seconds);                                          \
      const team_prefix<s##_state> prefix = SCAN_ROW(s, state);                 \
      state = IS_CHUNKED ? s##_merge(s##_total, prefix.before) : prefix.before; \
      s##_rest = s##_merge(s##_rest, prefix.all);                               \
      s##_carry(&s##_total, &s##_rest);                                         \
      if (SAVES_REGISTERS && sizeof(s##_state) > 4)                             \
        conceal(firsts, a.zero);                                                \
    }                                                                           \
    FOR_LANES (LANES)                                                           \
      results[l] = s##_finish(STEP_LANE(s, firsts, seconds));                   \
    if (is_alone)                                                               \
      s##_total = state;                                                        \
  }

/* ---- Staging. Memory wants neighbouring threads to move neighbouring runs, so arrays that lie
 * along the rows are moved that way, by groups of MOVERS threads. They pass to and from the members
 * through shared memory, where the members' runs lie an odd PITCH apart. ---- */

enum { MOVERS = SMALLER(MEMBERS, 32), PITCH = RUNS | 1 };

template <class T> struct __align__(WIDTH * sizeof(T)) packet { T lanes[WIDTH]; };

/* With teams that lie side by side, a warp has a region of its own. */
template <class T> INLINE packet<T> *packets_of(int team, int member) {
  const int thread = team * MEMBERS + member;
  if (SPACING > 1)
    return (packet<T> *)dynamic_shared() + thread * PITCH + team;
  char *region = (char *)dynamic_shared() + threadIdx.x / 32 * (32 * PITCH * PACKET_BYTES);
  return (packet<T> *)region + thread % 32 * PITCH;
}

/* RUNS is odd or a power of two, so that each run is a constant distance from the first. */
template <class T> INLINE packet<T> &moved_packet(team_place mover, int run) {
  const u32 own = (u32)mover.member % MOVERS, padding = PITCH - RUNS;
  return packets_of<T>(
      mover.team,
      mover.member -
          own)[own + own / RUNS * padding + run * MOVERS + run * MOVERS / RUNS * padding];
}

#define SYNC_MOVERS() (SPACING > 1 ? __syncthreads() : __syncwarp())

template <class T> INLINE void put(packet<T> &to, const T *lanes) {
  packet<T> whole;
  FOR_LANES (WIDTH)
    whole.lanes[l] = lanes[l];
  to = whole;
}

template <class T> INLINE void get(const packet<T> whole, T *lanes) {
  FOR_LANES (WIDTH)
    lanes[l] = whole.lanes[l];
}

template <bool Inwards, class T>
INLINE void restage(T (&lanes)[LANES], team_place mover, team_place place) {
  if (MEMBERS == 1)
    return;
  packet<T> *own = packets_of<T>(place.team, place.member);
  FOR_LANES (RUNS)
    put(Inwards ? moved_packet<T>(mover, l) : own[l], lanes + l * WIDTH);
  SYNC_MOVERS();
  FOR_LANES (RUNS)
    get(Inwards ? own[l] : moved_packet<T>(mover, l), lanes + l * WIDTH);
  SYNC_MOVERS();
}

/* Runs that surely lie inside the row need no bounds check. */
INLINE bool place_moved_runs(run<1, WIDTH> *runs, index_t first, bool is_whole,
                             const arguments &a) {
  FOR_LANES (RUNS) {
    const int reach = CHUNK - MOVERS * LANES + (l + 1) * MOVERS * WIDTH;
    const index_t position = first + l * MOVERS * WIDTH;
    place_run<false>(runs[l], position,
                     is_whole || reach <= SHORTEST_ROW ? position + WIDTH : a.reduced_count,
                     a.reduced);
  }
  return true;
}

/* What follows is compiled apart for whole chunks, and KEEP_APART stops the compiler from undoing
 * that. */
#define WITH_MOVED_RUNS                              \
  UNROLL for (int whole = 0; whole <= IS_CHUNKED;    \
              whole++) if (run<1, WIDTH> runs[RUNS]; \
                           whole == is_whole && place_moved_runs(runs, first_moved, whole, a))

#define KEEP_APART (whole ? concealed(0) : 0)

/* ---- The kernel ---- */

#define DECLARE(T, name) T name[LANES];
#define TO_MEMBERS(T, name) restage<true>(name, mover, place);
#define TO_MOVERS(T, name) restage<false>(name, mover, place);
#define START_SCAN(s) s##_state s##_total = s##_start(), s##_rest = s##_start();
#define START(r)                 \
  r##_state r[1], r##_totals[1]; \
  START_STATES(r, 1)
#define CARRY_CHUNK(r) CARRY_STATES(r, CARRY_IN_STEPS, 1)
#define MERGE(r)             \
  ADD_TOTALS_TO_STATES(r, 1) \
  r[0] = MERGE_ROW(r, r[0]);

KERNEL {
  const index_t group = (u32)block / PARTS;
  const int part = (u32)block % PARTS;
#if PARTS > 1
  join_cluster();
  int exchanges = 0;
#endif
  HOLE(prefetch);
  const team_place place = find_place(MEMBERS, SPACING), mover = find_place(MEMBERS, 1);
  int turn = 0;
  run<outputs_rank, 1> out, moved;
  place_run<false>(out, group * TEAMS + place.team, a.output_count, a.outputs);
  place_run<false>(moved, group * TEAMS + mover.team, a.output_count, a.outputs);
  EACH_SCAN(START_SCAN)
  EACH_REDUCTION(START)

  index_t chunk = 0;
#pragma unroll 1
  do {
    const index_t first = chunk + (part * MEMBERS + place.member) * LANES;
    const int filled = SMALLER(a.reduced_count - first, LANES);
    const index_t first_moved =
        chunk + (part * MEMBERS + mover.member) * LANES - mover.member % MOVERS * (LANES - WIDTH);
    const bool is_whole = IS_CHUNKED && a.reduced_count - chunk >= CHUNK;
    EACH_STAGED_LOAD(DECLARE)
    EACH_STAGED_STORE(DECLARE)
    WITH_MOVED_RUNS {
      HOLE(load);
      KEEP_APART;
    }
    EACH_STAGED_LOAD(TO_MEMBERS)
    HOLE(body);
    EACH_STAGED_STORE(TO_MOVERS)
    WITH_MOVED_RUNS {
      HOLE(store);
      KEEP_APART;
    }
    if (KEEPS_IN_STEP) /* so that warps fill the sectors that they share while those are in L2 */
      __syncthreads();
    EACH_REDUCTION(CARRY_CHUNK)
  } while (IS_CHUNKED && (chunk += CHUNK) < a.reduced_count);

#if IS_CHUNKED
  EACH_REDUCTION(MERGE)
  HOLE(finish);
#endif
}
