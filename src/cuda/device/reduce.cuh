/* Each team loops over its split of the reduced space, for OUT_WIDTH results. Runs lie along the
 * reduced space (rows) or across it (columns), so one of the two widths is 1. With several splits
 * the teams leave partial states, and a second launch merges those in a fixed order. */
DEFINE_PARTIAL()

#if PACKED && ARCHITECTURE >= 800
/* Rounding one bf16 takes the slow conversion unit. A pair does not, and is an f32 as it is. */
INLINE bf16 narrow_as_pair(f32 x) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(x), "f"(0.0f));
  ASSUME((pair & 0xffff) == 0);
  return pair >> 16;
}
#define narrow_bf16 narrow_as_pair
#endif

#define START(r)                                 \
  r##_state r[OUT_WIDTH], r##_totals[OUT_WIDTH]; \
  START_STATES(r, OUT_WIDTH)
#define CARRY_STEPS_OF(r) CARRY_STATES(r, CARRY_IN_STEPS, OUT_WIDTH)
#define TAKE_PARTIAL(r)                \
  FOR_LANES (OUT_WIDTH)                \
    r[l] = r##_merge(r[l], mine[l].r); \
  CARRY_STATES(r, CARRY_IN_MERGES_TOO, OUT_WIDTH)
#define LEAVE_PARTIAL(r) \
  FOR_LANES (OUT_WIDTH)  \
    mine[l].r = r[l];
#if MERGE_SLOTS
#define MERGE_LANES(r)
#define SWAP_AND_MERGE(r) \
  FOR_LANES (OUT_WIDTH)   \
    r[l] = r##_merge(r[l], swap_with(r[l], distance));
#define MERGE_PARTIAL(r) \
  FOR_LANES (OUT_WIDTH)  \
    r[l] = r##_merge(r[l], mine[l].r);
#elif MERGES_LANES_TOGETHER
template <class State> struct lane_states { State at[OUT_WIDTH]; };

template <class State, State merge(State, State)>
INLINE lane_states<State> merge_each(lane_states<State> a, lane_states<State> b) {
  FOR_LANES (OUT_WIDTH)
    a.at[l] = merge(a.at[l], b.at[l]);
  return a;
}

template <class State, State merge(State, State)>
INLINE void merge_together(State *states, team_place place, int &turn) {
  lane_states<State> all;
  FOR_LANES (OUT_WIDTH)
    all.at[l] = states[l];
  all = merge_team<lane_states<State>, merge_each<State, merge>>(all, place, turn);
  FOR_LANES (OUT_WIDTH)
    states[l] = all.at[l];
}
#define MERGE_LANES(r) merge_together<r##_state, r##_merge>(r, place, turn);
#else
#define MERGE_LANES(r)                  \
  FOR_LANES (HAS_TEAMS ? OUT_WIDTH : 0) \
    r[l] = MERGE_TEAM(r, r[l]);
#endif
#define MERGE(r) ADD_TOTALS_TO_STATES(r, OUT_WIDTH) MERGE_LANES(r)

/* A position in the reduced space, which along one axis may be narrower than an index. */
#if reduced_rank == 1
typedef coordinate step_t;
#else
typedef index_t step_t;
#endif

KERNEL {
  const index_t split = quotient(block, a.groups);
  const int members = 1 << a.member_bits;
  const team_place place = find_place(members, 1 << a.spacing_bits);
  int turn = 0;
  const index_t output = ((block - split * a.groups.value) * a.teams + place.team) * OUT_WIDTH;
  const index_t padded_outputs = a.groups.value * a.teams * OUT_WIDTH;
  run<outputs_rank, OUT_WIDTH> out;
  place_run<OUT_RAGGED>(out, output, a.output_count, a.outputs);

  EACH_REDUCTION(START)
  if (SPLIT && a.merging) {
#pragma unroll 4
    for (index_t other = place.member; other < a.splits; other += members) {
      const partial *mine = (const partial *)a.partials + other * padded_outputs + output;
      EACH_REDUCTION(TAKE_PARTIAL)
    }
  } else if (out.alive) {
    const step_t begin = split * a.split_length;
    const step_t end = begin + SMALLER(a.split_length, a.reduced_count - begin);
    u32 steps = 0;
#pragma unroll 1
    for (step_t first = begin + place.member * (IN_PATCHES ? RUNS : IN_WIDTH); first < end;
         first += RUNS * members * IN_WIDTH) {
      run<reduced_rank, IN_WIDTH> runs[RUNS];
      FOR_LANES (RUNS)
        place_run<IN_RAGGED, step_t>(runs[l], first + l * (IN_PATCHES ? 1 : members * IN_WIDTH),
                                     end, a.reduced);
      HOLE(accumulate);
      if (++steps % LARGER(CARRY_STEPS / (RUNS * IN_WIDTH), 1) == 0) {
        EACH_REDUCTION(CARRY_STEPS_OF)
      }
    }
  }
  EACH_REDUCTION(MERGE)
#if MERGE_SLOTS /* in the order of merge_team, but only the first member gets the result \
                 */
  const int span = place.spacing * members, stride = LARGER(place.spacing, 32);
#pragma unroll 1
  for (int distance = place.spacing; distance < SMALLER(span, 32); distance *= 2) {
    EACH_REDUCTION(SWAP_AND_MERGE)
  }
  if (span > stride) {
    const int lane = threadIdx.x % 32, differing = SMALLER(place.spacing, 32); /* in a warp */
    __shared__ partial slots[MERGE_SLOTS * OUT_WIDTH];
    partial *mine = slots + (threadIdx.x / 32 * differing + lane) * OUT_WIDTH;
    if (lane < differing) {
      EACH_REDUCTION(LEAVE_PARTIAL)
    }
    __syncthreads();
#pragma unroll 1
    for (int other = stride; other < span && place.member == 0; other += stride) {
      mine += stride / 32 * differing * OUT_WIDTH;
      EACH_REDUCTION(MERGE_PARTIAL)
    }
  }
#endif

  if (place.member != 0)
    return;
  if (SPLIT && a.splits > 1 && !a.merging) {
    partial *mine = (partial *)a.partials + split * padded_outputs + output;
    EACH_REDUCTION(LEAVE_PARTIAL)
  } else if (out.alive) {
    HOLE(finish);
  }
}
