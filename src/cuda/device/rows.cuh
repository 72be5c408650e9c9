/* For kernels whose teams have a row each. A long row has MEMBERS threads in each of the PARTS
 * blocks of a cluster. */
#define TEAMS (THREADS / MEMBERS)

#if PARTS > 1
/* The barrier in the merge within a block keeps exchanges from catching up with each other. */
static_assert(MEMBERS >= PARTS && MEMBERS * SPACING > 32, "");

INLINE u32 *received_words(int exchange) {
  __shared__ u32 words[2][PARTS * TEAMS * ((STATE_BYTES + 3) / 4)];
  return words[exchange % 2];
}

/* Member i tells block i the state of this part, and all merge the parts in order. */
template <class State, State merge(State, State)>
INLINE team_prefix<State> scan_parts(team_prefix<State> own, team_place place, int part,
                                     int exchange) {
  in_words<State> both = words_of(own.all);
  const int words = sizeof both.words / 4;
  u32 *received = received_words(exchange) + place.team;
  begin_exchange(exchange, PARTS * TEAMS * sizeof both.words);
  FOR_LANES (words)
    if (place.member < PARTS)
      send_word(exchange, place.member, received + (part * words + l) * TEAMS, both.words[l]);
  end_exchange(exchange);
  State earlier = own.before;
#pragma unroll(sizeof(State) <= 8 ? PARTS : 1)
  for (int other = 0; other < PARTS; other++) {
    FOR_LANES (words)
      both.words[l] = received[(other * words + l) * TEAMS];
    earlier = other == part ? own.all : earlier;
    own.all = other ? merge(own.all, both.state) : both.state;
  }
  return {part ? merge(earlier, own.before) : own.before, own.all};
}
#define SCAN_PARTS(s, own) scan_parts<s##_state, s##_merge>(own, place, part, exchanges++)
#else
#define SCAN_PARTS(s, own) (own)
#endif

#define MERGE_ROW(r, state) SCAN_PARTS(r, (team_prefix<r##_state>{state, MERGE_TEAM(r, state)})).all
