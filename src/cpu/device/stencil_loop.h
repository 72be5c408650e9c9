/* An item is a tile. For each field and step, scratch memory has a ring of the last few planes,
 * which stay in the cache. The first ring is filled from memory, and the last step's rows go
 * straight back. Points outside the grid are those at its other end. */
enum { PLANES = 2 * PLANE_REACH + 1, PLANE_SIZE = ROWS * PITCH };

#define TAP(f, plane, row, column) \
  ring##f[taps[PLANE_REACH + plane] + (row)*PITCH + column + in_plane + strip + l]
#define NEXT(f) next##f[strip + l]

INLINE index_t wrapped(index_t at, index_t extent) {
  return at < 0 ? at + extent : at >= extent ? at - extent : at;
}

/* What no step writes is read only for points that are thrown away, but a subnormal is slow. The
 * row after the rings is the buffer of the field's stream. */
#define OPEN(f, T, ...)                                \
  __builtin_memset(ring##f, 0, RING_SIZE * sizeof(T)); \
  stream stream##f = {(char *)(ring##f + DEPTH * PLANES * PLANE_SIZE)};
#define CLOSE(f, ...) stream_close(&stream##f);
#define BEGIN_ROW(f, T, input, output, ...)                                                         \
  T *const next##f =                                                                                \
      step < DEPTH ? ring##f + (step * PLANES + turn % PLANES) * PLANE_SIZE + in_plane              \
      : STREAMS    ? (T *)stream_at(&stream##f, output + row_index + first[COLUMN]) - first[COLUMN] \
                   : output + row_index;
#define END_ROW(f, T, ...) stream_advance(&stream##f, (end[COLUMN] - first[COLUMN]) * sizeof(T));
#define LOAD(f, T, input, output, reads, ...) \
  if (reads)                                  \
    __builtin_memcpy(next##f + part, input + row_index + column, lanes * sizeof(T));
/* Each step brings in a share of the next plane's row, so that memory is busy all the time. */
#define PREFETCH_SHARE(f, T, input, output, reads, ...) \
  if (reads)                                            \
    PREFETCH(input, later, share);

KERNEL {
  const arguments a = *packed;
  const int reach[3] = {PLANE_REACH, ROW_REACH, COLUMN_REACH};
  const int wraps[3] = {WRAPS};
  HOLE(open);
  FIELDS(OPEN)
  FOR_TASK_ITEMS (item) {
    /* What each step computes. Whole vectors of columns take less time than fewer columns. */
    index_t first[3], end[3], from[DEPTH + 1][3], to[DEPTH + 1][3];
    locate(first, item, a.tiles, 3);
    for (int axis = 0; axis < 3; axis++) {
      first[axis] *= a.side[axis].at;
      end[axis] = SMALLER(first[axis] + a.side[axis].at, a.grid[axis].value);
      for (int step = 0; step <= DEPTH; step++) {
        index_t halo = (DEPTH - step) * reach[axis];
        halo = axis == COLUMN ? (halo + VECTOR - 1) / VECTOR * VECTOR : halo;
        from[step][axis] = wraps[axis] ? first[axis] - halo : LARGER(first[axis] - halo, 0);
        to[step][axis] =
            wraps[axis] ? end[axis] + halo : SMALLER(end[axis] + halo, a.grid[axis].value);
      }
    }
    const index_t share = (to[0][COLUMN] - from[0][COLUMN]) / DEPTH + 1;
    const i64 corner = VECTOR + COLUMN_HALO - (i64)first[COLUMN];

    for (index_t newest = from[0][PLANE]; newest < end[PLANE] + PLANE_HALO; newest++)
      for (int step = 0; step <= DEPTH; step++) {
        const index_t place = newest - step * PLANE_REACH;
        if (place < from[step][PLANE] || place >= to[step][PLANE])
          continue;
        const index_t plane = wrapped(place, a.grid[PLANE].value);
        const u32 turn = place - from[0][PLANE] + PLANES;
        i64 taps[PLANES];
        for (int i = 0; i < PLANES; i++)
          taps[i] = ((step - 1) * PLANES + (int)((turn + i - PLANE_REACH) % PLANES)) * PLANE_SIZE;

        for (index_t y = from[step][ROW]; y < to[step][ROW]; y++) {
          const index_t row = wrapped(y, a.grid[ROW].value);
          const i64 row_index = ((i64)plane * a.grid[ROW].value + row) * a.grid[COLUMN].value;
          const i64 in_plane = (y - first[ROW] + ROW_HALO) * PITCH + corner;
          FIELDS(BEGIN_ROW)
          const i64 later = (((i64)newest + 1) * a.grid[ROW].value + y) * a.grid[COLUMN].value +
                            from[0][COLUMN] + (step - 1) * share;
          if (step && HAS_PLANES) {
            FIELDS(PREFETCH_SHARE)
          }
          const int has_interior = HAS_INTERIOR && step && plane >= a.start[PLANE].at &&
                                   plane < a.end[PLANE].at && row >= a.start[ROW].at &&
                                   row < a.end[ROW].at;

          /* A row breaks where it wraps, and at the ends of the interior. */
          for (index_t part = from[step][COLUMN], lanes; part < to[step][COLUMN]; part += lanes) {
            const index_t column = wrapped(part, a.grid[COLUMN].value), shift = column - part;
            const int is_before = has_interior && column < a.start[COLUMN].at;
            const int is_inside = has_interior && !is_before && column < a.end[COLUMN].at;
            const index_t stop = is_before   ? a.start[COLUMN].at
                                 : is_inside ? a.end[COLUMN].at
                                             : a.grid[COLUMN].value;
            lanes = SMALLER(stop - column, to[step][COLUMN] - part);
            if (step == 0) {
              FIELDS(LOAD)
              continue;
            }
            /* The last lanes go as a whole vector that overlaps those before. */
            const index_t tail = lanes > VECTOR ? lanes % VECTOR : 0;
            for (index_t strip = part, count = lanes - tail; count > 0;
                 count = strip + count < part + lanes ? VECTOR : 0, strip = part + lanes - VECTOR)
              if (is_inside) {
                HOLE(interior);
              } else {
                HOLE(step);
              }
          }
          if (step == DEPTH && STREAMS) {
            FIELDS(END_ROW)
          }
        }
      }
  }
  FIELDS(CLOSE)
}
