/* A scan along memory, in one pass. A block takes a tile of the points in row-major order: either
 * whole rows, or any stretch, for which it then looks back at the tiles before it. */

/* ---- A tile. Its runs lie a block apart, for memory's sake. Their totals go through shared
 * memory, so that each thread can merge RUNS successive ones. ---- */

typedef run<POINTS_RANK, WIDTH> tile_run;

INLINE void place_runs(tile_run *runs, int thread, u32 tile, const arguments &a) {
  const index_t begin = (unsigned_index)tile * (u32)a.tile_length;
  const int length = SMALLER(a.tile_length, a.total - begin);
  FOR_LANES (RUNS)
    place_run<RAGGED, int>(runs[l], (l * THREADS + thread) * WIDTH, length, a.points, begin);
}

/* The workspace starts with the tickets' counter, in place of the first tile's note. */
KERNEL {
  __shared__ scan_state states[THREADS * (RUNS + 1)];
  __shared__ u8 restarts[POINTS_RANK > 1 ? THREADS * RUNS : 1];
  const int thread = threadIdx.x % THREADS;
  const u32 tile = LOOKS_BACK ? take_ticket(a.workspace) : block;
  HOLE(prefetch);
  tile_run runs[RUNS];
  place_runs(runs, thread, tile, a);
  scan_element firsts[RUNS * WIDTH], seconds[RUNS * WIDTH] = {}, results[RUNS * WIDTH];
  HOLE(load);

#define STATE_OF_RUN(r) states[(r) * (THREADS + THREADS / RUNS) + thread + thread / RUNS]
#define STARTS_ROW(r, l) \
  (POINTS_RANK > 1 && (RAGGED || l == 0) && runs[r].at[l][POINTS_RANK - 1] == 0)
#define STEP_LANE(s, r, l) \
  s = scan_step(STARTS_ROW(r, l) ? scan_start() : s, firsts[r * WIDTH + l], seconds[r * WIDTH + l])
  UNROLL for (int r = 0; r < RUNS; r++) {
    scan_state s = scan_start();
    bool has_start = false;
    FOR_LANES (WIDTH) {
      STEP_LANE(s, r, l);
      has_start |= STARTS_ROW(r, l);
    }
    STATE_OF_RUN(r) = s;
    if (POINTS_RANK > 1)
      restarts[r * THREADS + thread] = has_start;
  }
  __syncthreads();

  scan_state *own = states + thread * (RUNS + 1);
#define OWN_STRETCH(l) stretch_of(own[l], POINTS_RANK > 1 && restarts[thread * RUNS + l])
  stretch total = OWN_STRETCH(0);
  FOR_LANES (RUNS - 1)
    total = join(total, OWN_STRETCH(l + 1));
  int turn = 0;
  const team_prefix<stretch> prefix = SCAN_BLOCK(total);
  stretch before = prefix.before;
  if (LOOKS_BACK)
    before = join(look_back((u64 *)a.workspace, tile, prefix.all, turn), before);
  FOR_LANES (RUNS) {
    const stretch next = join(before, OWN_STRETCH(l));
    own[l] = before.state;
    before = next;
  }
  __syncthreads();

  place_runs(runs, thread + (int)a.zero, tile, a); /* or addresses would spill */
  conceal(firsts, a.zero);
  if (HAS_SECONDS)
    conceal(seconds, a.zero);
  UNROLL for (int r = 0; r < RUNS; r++) {
    scan_state s = STATE_OF_RUN(r);
    FOR_LANES (WIDTH)
      results[r * WIDTH + l] = scan_finish(STEP_LANE(s, r, l));
  }
  HOLE(body);
}
