/* A scan across memory. A team walks down WIDTH columns, and each member takes RUNS successive rows
 * of a step. Too few columns are split, and a first phase then finds the total of each split. */
#define SCAN_TEAM(own) scan_team<scan_state, scan_merge>(own, scan_start(), place, turn)

KERNEL {
  const index_t split = quotient(block, a.groups);
  const team_place place = find_place(MEMBERS, SPACING);
  int turn = 0;
  const index_t column = ((block - split * a.groups.value) * SPACING + place.team) * WIDTH;
  const index_t padded_columns = a.groups.value * SPACING * WIDTH;
  scan_state *split_totals = (scan_state *)a.workspace + column;
  run<outputs_rank, WIDTH> out;
  place_run<false>(out, column, a.output_count, a.outputs);

  scan_state totals[WIDTH], rests[WIDTH];
  FOR_LANES (WIDTH)
    totals[l] = rests[l] = scan_start();
  if (PHASE > 0) {
    const index_t share = (split + MEMBERS - 1) / MEMBERS, first = place.member * share;
    for (index_t earlier = first; earlier < SMALLER(first + share, split); earlier++)
      FOR_LANES (WIDTH)
        totals[l] = scan_merge(totals[l], split_totals[earlier * padded_columns + l]);
    FOR_LANES (WIDTH)
      totals[l] = SCAN_TEAM(totals[l]).all;
  }

  const index_t begin = split * a.split_length;
  const index_t end = begin + SMALLER(a.split_length, a.reduced_count - begin);
#pragma unroll 1
  for (index_t first = begin; first < end; first += MEMBERS * RUNS) {
    const index_t row = first + place.member * RUNS;
    scan_element firsts[RUNS * WIDTH], seconds[RUNS * WIDTH] = {}, results[RUNS * WIDTH];
    HOLE(load);
    scan_state states[WIDTH];
#define STEP_LANE(l) states[l % WIDTH] = scan_step(states[l % WIDTH], firsts[l], seconds[l])
    FOR_LANES (WIDTH)
      states[l] = scan_start();
    FOR_LANES (RUNS *WIDTH)
      STEP_LANE(l);
    FOR_LANES (WIDTH) {
      const team_prefix<scan_state> prefix = SCAN_TEAM(states[l]);
      states[l] = scan_merge(totals[l], prefix.before);
      rests[l] = scan_merge(rests[l], prefix.all);
      scan_carry(totals + l, rests + l);
    }
    conceal(firsts, a.zero);
    if (HAS_SECONDS)
      conceal(seconds, a.zero);
    FOR_LANES (RUNS *WIDTH)
      results[l] = scan_finish(STEP_LANE(l));
    HOLE(body);
  }
  if (FINDS_TOTALS && place.member == 0)
    FOR_LANES (WIDTH)
      split_totals[split * padded_columns + l] = totals[l];
}
