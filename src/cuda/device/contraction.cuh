/* A block of 16 x 16 threads owns a square tile of results, each thread SIDE x SIDE of them in
 * registers. DEPTH steps of the left and the right operands at a time go through shared memory.
 * With SPLIT, several blocks share a tile's depth, and a second launch merges them in order. */
DEFINE_PARTIAL()
#define STATES (SIDE * SIDE)

/* A thread's rows and columns come in fours, so that it reads them 16 bytes at a time. */
#define SPREAD(thread, i) ((i) / 4 * 64 + (int)(thread)*4 + (i) % 4)
#define ROW(l) SPREAD(threadIdx.x / 16, (l) / SIDE)
#define COLUMN(l) SPREAD(threadIdx.x % 16, (l) % SIDE)

/* A large tile's totals would crowd the registers. An index that is not known keeps them out. */
#define START(r)                                                                    \
  r##_state r[STATES], r##_room[STATES];                                            \
  r##_state *r##_totals = r##_room + (r##_carrying && SIDE > 4 ? concealed(0) : 0); \
  START_STATES(r, STATES)
#define CARRY_STEPS_OF(r) CARRY_STATES(r, CARRY_IN_STEPS, STATES)
#define ADD_TOTALS(r) ADD_TOTALS_TO_STATES(r, STATES)
#define TAKE_PARTIAL(r)                            \
  FOR_LANES (STATES)                               \
    r[l] = r##_merge(r[l], theirs[l * THREADS].r); \
  CARRY_STATES(r, CARRY_IN_MERGES_TOO, STATES)
#define LEAVE_PARTIAL(r) \
  FOR_LANES (STATES)     \
    mine[l * THREADS].r = r[l];

#define COVER(runs, WIDTH, ALONG_DEPTH, origin, extent)             \
  tile_run runs[DEPTH * TILE / THREADS / WIDTH];                    \
  if (ALONG_DEPTH)                                                  \
    cover_tile<DEPTH, WIDTH>(runs, start, a.depth, origin, extent); \
  else                                                              \
    cover_tile<TILE, WIDTH>(runs, origin, extent, start, a.depth)

KERNEL {
#if SPLIT
  const index_t split = quotient(block, a.groups), group = block - split * a.groups.value;
  const index_t begin = split * a.split_length;
  const index_t end = a.merging ? 0 : begin + SMALLER(a.split_length, a.depth - begin);
#else
  const index_t group = block, begin = 0, end = a.depth;
#endif
  index_t origin[outputs_rank];
  locate(origin, group, a.outputs, outputs_rank);
  const index_t inner = origin[INNER_AXIS] * TILE, cross = origin[CROSS_AXIS] * TILE;
  HOLE(tiles);
  EACH_REDUCTION(START)
  for (index_t start = begin; start < end; start += DEPTH) {
    {
      COVER(runs, LEFT_WIDTH, LEFT_ALONG_DEPTH, cross, a.cross_extent);
      HOLE(left);
    }
    {
      COVER(runs, RIGHT_WIDTH, RIGHT_ALONG_DEPTH, inner, a.inner_extent);
      HOLE(right);
    }
    __syncthreads();
    const int steps = SMALLER(end - start, DEPTH);
#pragma unroll(STEPS_UNROLLED)
    for (int step = 0; step < steps; step++) {
      HOLE(accumulate);
    }
    if ((start + DEPTH) % CARRY_STEPS == 0) {
      EACH_REDUCTION(CARRY_STEPS_OF)
    }
    __syncthreads();
  }
#if SPLIT
  partial *mine = (partial *)a.partials + (i64)block * TILE * TILE + threadIdx.x;
#pragma unroll 2
  for (i64 other = 0; a.merging && other < a.splits; other++) {
    const partial *theirs = mine + other * a.groups.value * TILE * TILE;
    EACH_REDUCTION(TAKE_PARTIAL)
  }
#endif
  EACH_REDUCTION(ADD_TOTALS)
#if SPLIT
  if (a.splits > 1 && !a.merging) {
    EACH_REDUCTION(LEAVE_PARTIAL)
    return;
  }
#endif
  tile_run runs[STATES / WIDTH];
  FOR_RUNS (STATES, WIDTH) {
    runs[l / WIDTH] =
        place_in_tile(COLUMN(l), ROW(l), inner, a.inner_extent, cross, a.cross_extent);
  }
  HOLE(finish);
}
