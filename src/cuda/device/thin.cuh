/* A contraction of a few rows with a large right operand, which goes from memory straight into
 * registers. A thread has ROWS x 4 results, and each warp of a block takes its own share of the
 * depth. With SPLIT several blocks do so too, and a second launch merges them in order. */
DEFINE_PARTIAL()
enum { WARPS = THREADS / 32, COLUMNS = 32 * 4, SHARE = DEPTH / WARPS, STATES = ROWS * 4 };
enum { MERGED_ROWS = THREADS / COLUMNS, RESULTS = ROWS / MERGED_ROWS };

/* Totals are seldom touched. An index that is not known keeps them out of the registers. */
#define START(r)                                                        \
  r##_state r[STATES], r##_room[STATES], r##_own[RESULTS];              \
  r##_state *r##_totals = r##_room + (r##_carrying ? concealed(0) : 0); \
  FOR_LANES (STATES)                                                    \
    r[l] = r##_start();
#define START_TOTALS(r)                  \
  FOR_TOTALS (r, CARRY_IN_STEPS, STATES) \
    r##_totals[l] = r##_start();
#define CARRY_STEPS_OF(r) CARRY_STATES(r, CARRY_IN_STEPS, STATES)
#define ADD_TOTALS(r) ADD_TOTALS_TO_STATES(r, STATES)
#define SHOW(r)               \
  FOR_LANES (MERGED_ROWS * 4) \
    shown[warp][l / 4 * COLUMNS + lane * 4 + l % 4].r = r[result * MERGED_ROWS * 4 + l];
#define MERGE_WARPS(r)                       \
  r##_own[result] = shown[0][threadIdx.x].r; \
  FOR_LANES (WARPS - 1)                      \
    r##_own[result] = r##_merge(r##_own[result], shown[l + 1][threadIdx.x].r);
#define TAKE_PARTIAL(r)                            \
  FOR_LANES (RESULTS)                              \
    r[l] = r##_merge(r[l], theirs[l * THREADS].r); \
  CARRY_STATES(r, CARRY_IN_MERGES_TOO, RESULTS)
#define START_MERGE(r) START_STATES(r, RESULTS)
#define END_MERGE(r)               \
  ADD_TOTALS_TO_STATES(r, RESULTS) \
  FOR_LANES (RESULTS)              \
    r##_own[l] = r[l];
#define LEAVE_PARTIAL(r) \
  FOR_LANES (RESULTS)    \
    mine[l * THREADS].r = r##_own[l];

KERNEL {
#if SPLIT
  const index_t split = quotient(block, a.groups), group = block - split * a.groups.value;
  const index_t begin = split * a.split_length;
  const index_t end = a.merging ? 0 : begin + SMALLER(a.split_length, a.depth - begin);
  const bool is_merge = a.merging;
#else
  const index_t group = block, begin = 0, end = a.depth;
  const bool is_merge = false;
#endif
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  index_t origin[outputs_rank];
  locate(origin, group, a.outputs, outputs_rank);
  const index_t inner = origin[INNER_AXIS] * COLUMNS, cross = origin[CROSS_AXIS] * ROWS;
  HOLE(tiles);
  EACH_REDUCTION(START)
  const bool carries = end - begin > CARRIED_DEPTH;
  if (carries) {
    EACH_REDUCTION(START_TOTALS)
  }
  for (index_t start = begin; start < end; start += DEPTH) {
    {
      tile_run runs[DEPTH * ROWS / THREADS / LEFT_WIDTH];
      if (LEFT_ALONG_DEPTH)
        cover_tile<DEPTH, LEFT_WIDTH>(runs, start, a.depth, cross, a.cross_extent);
      else
        cover_tile<ROWS, LEFT_WIDTH>(runs, cross, a.cross_extent, start, a.depth);
      HOLE(left);
    }
    __syncthreads();
    const int last = SMALLER(end - start, (warp + 1) * SHARE);
#pragma unroll 1
    for (int first = warp * SHARE; first < last; first += BATCH) {
      tile_run runs[BATCH * 4 / RIGHT_WIDTH];
      FOR_RUNS (BATCH * 4, RIGHT_WIDTH) {
        runs[l / RIGHT_WIDTH] =
            place_in_tile(l % 4, l / 4, inner + lane * 4, a.inner_extent, start + first, a.depth);
        if (WHOLE_BATCHES)
          runs[l / RIGHT_WIDTH].row = start + first + l / 4;
      }
      HOLE(own_tiles);
      HOLE(right);
      UNROLL for (int step = 0; step < BATCH; step++) if (WHOLE_BATCHES || first + step < last) {
        HOLE(accumulate);
      }
    }
    if ((start + DEPTH - begin) % CARRIED_DEPTH == 0 && start + DEPTH < end) {
      EACH_REDUCTION(CARRY_STEPS_OF)
    }
    __syncthreads();
  }
  if (carries) {
    EACH_REDUCTION(ADD_TOTALS)
  }
  __shared__ partial shown[WARPS][THREADS];
  UNROLL for (int result = 0; result < RESULTS; result++) if (!is_merge) {
    EACH_REDUCTION(SHOW)
    __syncthreads();
    EACH_REDUCTION(MERGE_WARPS)
    __syncthreads();
  }
#if SPLIT
  partial *mine = (partial *)a.partials + (i64)block * ROWS * COLUMNS + threadIdx.x;
  if (is_merge) {
    EACH_REDUCTION(START_MERGE)
    for (i64 other = 0; other < a.splits; other++) {
      const partial *theirs = mine + other * a.groups.value * ROWS * COLUMNS;
      EACH_REDUCTION(TAKE_PARTIAL)
    }
    EACH_REDUCTION(END_MERGE)
  } else if (a.splits > 1) {
    EACH_REDUCTION(LEAVE_PARTIAL)
    return;
  }
#endif
  tile_run runs[RESULTS];
  FOR_LANES (RESULTS)
    runs[l] = place_in_tile(threadIdx.x % COLUMNS, l * MERGED_ROWS + threadIdx.x / COLUMNS, inner,
                            a.inner_extent, cross, a.cross_extent);
  HOLE(finish);
}
