/* The threads that share a result are a team, `spacing` apart in the block: next to each other when
 * memory runs along the reduction, and interleaved with other teams when it runs across. */
struct team_place {
  int member, team;
};

INLINE team_place find_place(const arguments &a) {
  index_t thread = threadIdx.x, row = quotient(thread, a.spacing), layer = quotient(row, a.members);
  return {(int)(row - layer * a.members.value), (int)(thread - (row - layer) * a.spacing.value)};
}

template <class State> INLINE State swap_with(State state, int distance) {
  union {
    State state;
    u32 words[(sizeof(State) + 3) / 4];
  } both = {};
  both.state = state;
  FOR_LANES (sizeof both.words / 4)
    both.words[l] = __shfl_xor_sync(0xffffffff, both.words[l], distance);
  return both.state;
}

/* Merges take turns between two halves, so that one barrier each keeps them apart. */
INLINE void *shared_states(int &turn) {
  __shared__ __align__(16) char bytes[2][THREADS * STATE_BYTES];
  return bytes[turn ^= 1];
}

/* Gives every member the merged state: by shuffles within a warp, then through shared memory. */
template <class State, State merge(State, State)>
INLINE State merge_team(State state, team_place place, int &turn, const arguments &a) {
  const int spacing = a.spacing.value, span = spacing * a.members.value;
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    if (distance >= spacing && distance < span)
      state = merge(state, swap_with(state, distance));
  }
  const int stride = LARGER(spacing, 32);
  State *states = (State *)shared_states(turn) + threadIdx.x;
  if (span <= stride)
    return state;
  *states = state;
  __syncthreads();
  states -= place.member * spacing & -stride;
  state = *states;
#pragma unroll 4
  for (int other = stride; other < span; other += stride)
    state = merge(state, states[other]);
  return state;
}
#define MERGE_TEAM(r, state) merge_team<r##_state, r##_merge>(state, place, turn, a)
