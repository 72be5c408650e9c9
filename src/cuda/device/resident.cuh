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
  const team_place place = find_place(a);
  int turn = 0;
  run<outputs_rank, 1> out;
  place_run<false>(out, begin_block(a.backwards) * a.teams + place.team, a.output_count, a.outputs);
  const int first = place.member * WIDTH, stride = a.members.value * WIDTH;
  run<reduced_rank, WIDTH> runs[RUNS];
  FOR_LANES (RUNS)
    place_run<RAGGED>(runs[l], first + l * stride, a.reduced_count, a.reduced);
  HOLE(body);
}
