/* Keeps the chosen values, in order. A warp gathers those of its stretch of a tile in shared
 * memory, and the block looks back at the earlier tiles to learn where they go. */
#define LANES (RUNS * WIDTH)

INLINE u32 add_counts(u32 a, u32 b) { return a + b; }

KERNEL {
  __shared__ element staged[THREADS / 32][32 * LANES];
  const int warp = threadIdx.x % THREADS / 32, thread = threadIdx.x % 32;
  const u32 tile = LOOKS_BACK ? take_ticket(a.workspace) : 0;
  HOLE(prefetch);
  const index_t begin = (unsigned_index)tile * (THREADS * LANES);
  const int length = SMALLER(THREADS * LANES, a.total - begin);
  run<1, WIDTH> runs[RUNS];
  FOR_LANES (RUNS)
    place_run<RAGGED, int>(runs[l], ((warp * RUNS + l) * 32 + thread) * WIDTH, length, a.outputs,
                           begin);
  index_t last_place;
  u32 chosen = 0;
  element values[LANES];
  HOLE(load);
  FOR_LANES (RUNS)
    chosen &= ~((((1u << WIDTH) - 1) & -1u << (runs[l].alive ? runs[l].filled : 0)) << l * WIDTH);
  if (chosen) {
    HOLE(load_sparsely);
  }

  /* A warp has at most 128 in a run, so one word counts those of four runs. */
  int turn = 0, kept = 0;
  UNROLL for (int first_run = 0; first_run < RUNS; first_run += 4) {
    u32 counts = 0;
    FOR_LANES (SMALLER(RUNS, 4))
      counts += __popc(chosen & ((1u << WIDTH) - 1) << (first_run + l) * WIDTH) << 8 * l;
    const team_prefix<u32> prefix = scan_team<u32, add_counts>(counts, 0, find_place(32, 1), turn);
    UNROLL for (int r = first_run; r < SMALLER(first_run + 4, RUNS); r++) {
      element *at = staged[warp] + kept + (u8)(prefix.before >> r % 4 * 8);
      FOR_LANES (WIDTH)
        if (chosen >> (r * WIDTH + l) & 1)
          *at++ = values[r * WIDTH + l];
      kept += (u8)(prefix.all >> r % 4 * 8);
    }
  }

  const team_prefix<stretch> in_block = SCAN_BLOCK(stretch_of(thread == 31 ? kept : 0, 0));
  index_t place = in_block.before.state;
  if (LOOKS_BACK)
    place += look_back((u64 *)a.workspace, tile, in_block.all, turn).state;
  const int count = SMALLER(kept, last_place + 1 - place);
#pragma unroll 4
  for (int i = thread; i < count; i += 32)
    RESULT[place + i] = staged[warp][i];
}
