/* Each thread computes a run of WIDTH elements in each of ROWS successive rows, which share loads.
 * Where rows are too oddly long for wide runs, it does so in COLUMNS places, a warp apart. */

KERNEL {
  index_t position = (block * THREADS + (int)threadIdx.x) * WIDTH;
  if (position >= a.total)
    return;
  run<outputs_rank, WIDTH> first, runs[ROWS * COLUMNS];
  place_run<false>(first, position, a.total, a.outputs);
  /* The last rows overlap those before them, rather than pass the end. */
  const index_t own_row = first.at[0][CROSS_AXIS] * ROWS, row = SMALLER(own_row, a.rows - ROWS);
  index_t column = first.at[0][outputs_rank - 1];
  column += (column & -(32 * WIDTH)) * (COLUMNS - 1);
  UNROLL for (int r = 0; r < ROWS * COLUMNS; r++) {
    index_t own_column = column + r % COLUMNS * 32 * WIDTH;
    runs[r] = first;
    runs[r].alive = row + r / COLUMNS >= own_row && (COLUMNS == 1 || own_column < a.columns);
    FOR_LANES (WIDTH) {
      runs[r].at[l][CROSS_AXIS] = row + r / COLUMNS;
      runs[r].at[l][outputs_rank - 1] =
          (COLUMNS == 1 ? own_column : SMALLER(own_column, a.columns - WIDTH)) + l;
    }
  }
  HOLE(body);
}
