/* The threads that share a result are a team, `spacing` apart in the block: next to each other when
 * memory runs along the reduction, and interleaved with other teams when it runs across. */
struct team_place {
  int members, spacing, member, team;
};

/* Both are constants or powers of two, so nothing here really divides. */
INLINE team_place find_place(int members, int spacing) {
  u32 thread = threadIdx.x % THREADS /* tells the compiler its range */, row = thread / spacing;
  return {members, spacing, (int)(row % members),
          (int)(row / members * spacing + thread % spacing)};
}

template <class State> union in_words {
  u32 words[(sizeof(State) + 3) / 4];
  State state;
};

template <class State> INLINE in_words<State> words_of(State state) {
  in_words<State> both = {};
  both.state = state;
  return both;
}

template <class State> INLINE State swap_with(State state, int distance) {
  in_words<State> both = words_of(state);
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
INLINE State merge_team(State state, team_place place, int &turn) {
  const int spacing = place.spacing, span = spacing * place.members;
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
#pragma unroll(sizeof(State) <= 8 ? THREADS / 32 : 1)
  for (int other = 1; other < THREADS / 32; other++) {
    if (other * stride < span)
      state = merge(state, states[other * stride]);
  }
  return state;
}
#define MERGE_TEAM(r, state) merge_team<r##_state, r##_merge>(state, place, turn)

template <class State> struct team_prefix { State before, all; };

/* Gives each member the merged state of the members before it, and that of all. */
template <class State, State merge(State, State)>
INLINE team_prefix<State> scan_team(State own, State nothing, team_place place, int &turn) {
  const int spacing = place.spacing, span = spacing * place.members;
  team_prefix<State> prefix = {nothing, own};
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    if (distance >= spacing && distance < span) {
      const State other = swap_with(prefix.all, distance);
      if (threadIdx.x & distance)
        prefix = {merge(other, prefix.before), merge(other, prefix.all)};
      else
        prefix.all = merge(prefix.all, other);
    }
  }
  const int stride = LARGER(spacing, 32), own_start = place.member * spacing & -stride;
  State *states = (State *)shared_states(turn) + threadIdx.x;
  if (span <= stride)
    return prefix;
  *states = prefix.all;
  __syncthreads();
  states -= own_start;
  State earlier = nothing, all = *states;
#pragma unroll(sizeof(State) <= 16 ? THREADS / 32 : 1)
  for (int start = stride; start < span; start += stride) {
    if (start == own_start)
      earlier = all;
    all = merge(all, states[start]);
  }
  return {merge(earlier, prefix.before), all};
}

/* The block's place in the order in which blocks started. One that waits only for earlier places
 * waits for blocks that are running or done, however few the card runs at once. */
INLINE u32 take_ticket(void *counter) {
  __shared__ u32 ticket;
  if (threadIdx.x == 0)
    ticket = atomicAdd((u32 *)counter, 1u);
  __syncthreads();
  return ticket;
}
