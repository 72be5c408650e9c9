/* Each thread computes RUNS runs of WIDTH elements, a block apart, with no loop. */
KERNEL {
  HOLE(prefetch);
  run<outputs_rank, WIDTH> runs[RUNS];
  FOR_LANES (RUNS) {
    index_t position = ((block * RUNS + l) * THREADS + (int)threadIdx.x) * WIDTH;
    place_run<RAGGED>(runs[l], position, a.total, a.outputs);
  }
  if (!runs[0].alive)
    return;
  HOLE(body);
}
