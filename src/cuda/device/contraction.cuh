/* A block of 16 x 16 threads owns a square tile of results, each thread SIDE x SIDE of them in
 * registers. DEPTH steps of the left and the right operands at a time go through shared memory. */

/* A thread's rows and columns come in fours, so that it reads them 16 bytes at a time. */
#define SPREAD(thread, i) ((i) / 4 * 64 + (int)(thread)*4 + (i) % 4)
#define ROW(l) SPREAD(threadIdx.x / 16, (l) / SIDE)
#define COLUMN(l) SPREAD(threadIdx.x % 16, (l) % SIDE)

#define START(r)            \
  r##_state r[SIDE * SIDE]; \
  FOR_LANES (SIDE *SIDE)    \
    r[l] = r##_start();

#define COVER(runs, WIDTH, ALONG_DEPTH, origin, extent)             \
  tile_run runs[DEPTH * TILE / THREADS / WIDTH];                    \
  if (ALONG_DEPTH)                                                  \
    cover_tile<DEPTH, WIDTH>(runs, start, a.depth, origin, extent); \
  else                                                              \
    cover_tile<TILE, WIDTH>(runs, origin, extent, start, a.depth)

KERNEL {
  index_t origin[outputs_rank];
  locate(origin, begin_block(a.backwards), a.outputs, outputs_rank);
  const index_t inner = origin[INNER_AXIS] * TILE, cross = origin[CROSS_AXIS] * TILE;
  HOLE(tiles);
  EACH_REDUCTION(START)
  for (index_t start = 0; start < a.depth; start += DEPTH) {
    {
      COVER(runs, LEFT_WIDTH, LEFT_ALONG_DEPTH, cross, a.cross_extent);
      HOLE(left);
    }
    {
      COVER(runs, RIGHT_WIDTH, RIGHT_ALONG_DEPTH, inner, a.inner_extent);
      HOLE(right);
    }
    __syncthreads();
    const int steps = SMALLER(a.depth - start, DEPTH);
#pragma unroll(STEPS_UNROLLED)
    for (int step = 0; step < steps; step++) {
      HOLE(accumulate);
    }
    __syncthreads();
  }
  tile_run runs[SIDE * SIDE / WIDTH];
  FOR_RUNS (SIDE *SIDE, WIDTH) {
    runs[l / WIDTH] =
        place_in_tile(COLUMN(l), ROW(l), inner, a.inner_extent, cross, a.cross_extent);
  }
  HOLE(finish);
}
