/* A team holds its whole row in registers, so memory is read once however many reductions follow
 * one another. */

#define FOLD(result, r, elements)                                                             \
  {                                                                                           \
    r##_state state = r##_start();                                                            \
    FOR_LANES (RUNS *WIDTH) {                                                                 \
      STEP(runs[l / WIDTH].alive &&l % WIDTH < runs[l / WIDTH].filled, r, state, elements[l], \
           first + l / WIDTH * stride + l % WIDTH);                                           \
    }                                                                                         \
    result = r##_finish(MERGE_TEAM(r, state));                                                \
  }

KERNEL {
  const index_t block = begin_block(a.backwards);
  HOLE(prefetch);
  const team_place place = find_place(MEMBERS, SPACING);
  int turn = 0;
  run<outputs_rank, 1> out;
  place_run<false>(out, block * (THREADS / MEMBERS) + place.team, a.output_count, a.outputs);
  const int first = place.member * WIDTH, stride = MEMBERS * WIDTH;
  run<reduced_rank, WIDTH> runs[RUNS];
  FOR_LANES (RUNS) {
    index_t end = (l + 1) * stride <= SHORTEST_ROW ? SHORTEST_ROW : a.reduced_count;
    place_run<RAGGED>(runs[l], first + l * stride, end, a.reduced);
  }
  HOLE(body);
}
