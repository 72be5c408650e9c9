/* Each thread computes RUNS runs of WIDTH elements, with no loop. The runs are a block apart, or
 * else in successive rows of ROW_AXIS, where they find each other's loads in L1 or in registers. */
KERNEL {
  index_t block = begin_block(a.backwards);
  run<outputs_rank, WIDTH> runs[RUNS];
  UNROLL for (int r = 0; r < RUNS; r++) {
#ifdef ROW_AXIS
    place_run<false>(runs[r], (block * THREADS + (int)threadIdx.x) * WIDTH, a.total, a.outputs);
    index_t row = runs[r].at[0][ROW_AXIS] * RUNS + r;
    runs[r].alive &= row < a.rows;
    FOR_LANES (WIDTH)
      runs[r].at[l][ROW_AXIS] = SMALLER(row, a.rows - 1);
#else
    index_t position = ((block * RUNS + r) * THREADS + (int)threadIdx.x) * WIDTH;
    place_run<RAGGED>(runs[r], position, a.total, a.outputs);
#endif
  }
  if (!runs[0].alive)
    return;
  HOLE(body);
}
