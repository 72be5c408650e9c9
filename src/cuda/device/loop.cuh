/* A thread takes one lane through all the steps. It takes them in chunks of DEPTH, and loads the
 * rows of the next chunk first, so that no step waits for memory. The steps that fill no chunk have
 * the highest rows. */
KERNEL {
  const index_t lane = block * THREADS + (int)threadIdx.x;
  if (lane >= a.total)
    return;
  index_t at[outputs_rank];
  locate(at, lane, a.outputs, outputs_rank);
  HOLE(open);
  HOLE(start);

  enum { DIRECTION = REVERSED ? -1 : 1, MAX_COUNT = 1 << 30, COPIES = SINGLE_COPIES };
  const index_t chunked = DEPTH ? a.steps / LARGER(DEPTH, 1) * DEPTH : 0;
  bool all_stopped = false;

  const auto take_single_steps = [&] {
    index_t row = REVERSED ? a.steps - 1 : chunked;
    for (i64 left = a.steps - chunked; left > 0 && !all_stopped; left -= MAX_COUNT) {
#pragma unroll COPIES
      for (int count = SMALLER(left, MAX_COUNT); count > 0; count--) {
        HOLE(step);
        if (all_stopped)
          return;
        row += HAS_ROWS * DIRECTION;
      }
    }
  };

  if (REVERSED && DEPTH != 1)
    take_single_steps();
#if DEPTH
  index_t ahead = REVERSED ? chunked - DEPTH : 0;
  const auto load_ahead = [&] {
    /* Into the arrays next<id>, which become rows<id> when their chunk begins. */
    HOLE(load);
  };
  if (chunked)
    load_ahead();
  for (index_t left = chunked; left > 0 && !all_stopped; left -= DEPTH) {
    const index_t first = ahead;
    HOLE(advance);
    ahead += DIRECTION * DEPTH;
    if (left > DEPTH)
      load_ahead();
    UNROLL for (int done = 0; done < DEPTH; done++) {
      const int place = REVERSED ? DEPTH - 1 - done : done;
      const index_t row = first + place;
      HOLE(chunked_step);
      if (all_stopped)
        break;
    }
  }
#endif
  if (!REVERSED && DEPTH != 1)
    take_single_steps();
  HOLE(finish);
}
