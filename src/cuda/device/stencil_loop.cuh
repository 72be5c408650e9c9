/* A block walks through the planes of its tile. A thread has ROWS x COLUMNS points of each plane,
 * and keeps the last few planes of every step in registers. The threads of a warp lie side by side
 * and trade columns by shuffles; warps lie one under another and trade rows in shared memory.
 *
 * Points outside the grid are those at its other end, so every load and coordinate is a real one.
 */
enum {
  WARPS = THREADS / 32,
  PLANES = 2 * PLANE_REACH + 1,
  LANES = ROWS * COLUMNS,
  /* Successive steps use different buffers, so one barrier a step is enough. */
  BUFFERS = 2 + DEPTH % 2,
};

template <class T> INLINE T from_lane(T element, int lane) {
  u32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &element, sizeof element);
  FOR_LANES ((int)(sizeof words / 4))
#if ARCHITECTURE
    words[l] = __shfl_sync(0xffffffff, words[l], lane);
#else
    words[l] = __shfl_xor_sync(0xffffffff, words[l], (lane ^ threadIdx.x) % 32);
#endif
  memcpy(&element, words, sizeof element);
  return element;
}

/* A thread's points of one plane, with Y rows and X columns of its neighbours' around them. */
template <class T, int Y, int X> struct patch { T at[ROWS + 2 * Y][COLUMNS + 2 * X]; };

template <class T> struct __align__(SMALLER(COLUMNS * sizeof(T), 16)) shared_row { T at[COLUMNS]; };

template <class T, int Y, int X>
INLINE void send_rows(const patch<T, Y, X> &p, shared_row<T> *shared) {
  UNROLL for (int i = 0; i < 2 * Y; i++) {
    shared_row<T> row;
    FOR_LANES (COLUMNS)
      row.at[l] = p.at[i < Y ? Y + i : ROWS + i - Y][X + l];
    shared[i * THREADS + threadIdx.x] = row;
  }
}

template <bool Corners, class T, int Y, int X>
INLINE void receive(patch<T, Y, X> &p, const shared_row<T> *shared) {
  UNROLL for (int i = 0; i < 2 * Y; i++) {
    const shared_row<T> row =
        shared[i * THREADS + (threadIdx.x + (i < Y ? 32 : THREADS - 32)) % THREADS];
    FOR_LANES (COLUMNS)
      p.at[i < Y ? Y + ROWS + i : i - Y][X + l] = row.at[l];
  }
  UNROLL for (int i = Corners ? 0 : Y; i < ROWS + (Corners ? 2 * Y : Y); i++) {
    FOR_LANES (X) {
      p.at[i][l] = from_lane(p.at[i][COLUMNS + l], threadIdx.x + 31);
      p.at[i][X + COLUMNS + l] = from_lane(p.at[i][X + l], threadIdx.x + 1);
    }
  }
}

/* Where a thread's points lie in a plane. Runs are RUN columns that move together. */
struct places {
  index_t rows[ROWS], columns[COLUMNS];
  bool owns_row[ROWS], owns_column[COLUMNS];
};

INLINE index_t wrapped(index_t at, divisor extent) {
  return modulo(at < 0 ? at + extent.value : at, extent);
}

#define TAP(f, plane, row, column) \
  planes##f[step][PLANE_REACH + plane].at[Y##f + l / COLUMNS + row][X##f + l % COLUMNS + column]
#define NEXT(f) next##f[l]

#define DECLARE(f, T, input, output, reads, writes, y, x, side, corners) \
  enum { Y##f = y, X##f = x };                                           \
  __shared__ shared_row<T> shared##f[BUFFERS][y ? 2 * y * THREADS : 1];  \
  patch<T, y, x> planes##f[DEPTH][PLANES] = {};                          \
  T ahead##f[AHEAD][LANES] = {}, next##f[LANES];
#define TAKE_AHEAD(f, ...)                                                      \
  FOR_LANES (LANES) {                                                           \
    next##f[l] = ahead##f[0][l];                                                \
    UNROLL for (int later = 1; later < AHEAD; later++) ahead##f[later - 1][l] = \
        ahead##f[later][l];                                                     \
  }
#define LOAD(f, T, input, output, reads, ...) \
  if (reads)                                  \
    load_run<RUN, SMALLER(RUN * sizeof(T), 16)>(input + index, ahead##f[AHEAD - 1] + l);
#define STORE(f, T, input, output, reads, writes, ...) \
  if (writes)                                          \
    store_run<RUN, SMALLER(RUN * sizeof(T), 16)>(output + index, next##f + l);
/* A plane gets its neighbours' points no sooner than a tap needs them. */
#define PUSH(f, T, input, output, reads, writes, y, x, side, corners)              \
  FOR_LANES (PLANES - 1)                                                           \
    planes##f[step][l] = planes##f[step][l + 1];                                   \
  FOR_LANES (LANES)                                                                \
    planes##f[step][PLANES - 1].at[y + l / COLUMNS][x + l % COLUMNS] = next##f[l]; \
  send_rows(planes##f[step][PLANE_REACH + side], shared##f[buffer]);
#define RECEIVE(f, T, input, output, reads, writes, y, x, side, corners) \
  receive<corners>(planes##f[step][PLANE_REACH + side], shared##f[buffer]);

INLINE index_t index_of(const arguments &a, const places &at, index_t plane, int lane) {
  return (plane * a.grid[ROW].value + at.rows[lane / COLUMNS]) * a.grid[COLUMN].value +
         at.columns[lane % COLUMNS];
}

INLINE index_t plane_after(const arguments &a, index_t plane) {
  return plane + 1 == a.grid[PLANE].value ? 0 : plane + 1;
}

#define LOAD_AHEAD                                    \
  FIELDS(TAKE_AHEAD)                                  \
  FOR_RUNS (LANES, RUN) {                             \
    const index_t index = index_of(a, at, loaded, l); \
    FIELDS(LOAD)                                      \
  }                                                   \
  loaded = plane_after(a, loaded);

/* Unrolling by PLANES lets the planes change names, where they would otherwise change registers. */
template <bool Inside, int Unrolled>
INLINE void walk(const arguments &a, const places &at, index_t first, index_t end) {
  HOLE(open);
  FIELDS(DECLARE)
  index_t newest = wrapped(first - PLANE_HALO, a.grid[PLANE]), loaded = newest;
  UNROLL for (int i = 0; i < AHEAD; i++){LOAD_AHEAD} _Pragma(
      "unroll 1") for (index_t stored = first - 2 * PLANE_HALO; stored < end;) {
    UNROLL for (int i = 0; i < Unrolled; i++, stored++, newest = plane_after(a, newest)) {
      if (HAS_PLANES) {
        LOAD_AHEAD
      } else {
        FIELDS(TAKE_AHEAD)
      }
      UNROLL for (int step = 0; step < DEPTH; step++) {
        const int buffer = DEPTH % 2 && step == DEPTH - 1 ? 2 : step % 2;
        FIELDS(PUSH)
        if (ROW_REACH)
          __syncthreads();
        FIELDS(RECEIVE)
        const index_t lag = (step + 1) * PLANE_REACH;
        const index_t plane = newest - lag + (newest < lag ? a.grid[PLANE].value : 0);
        if (Inside) {
          HOLE(interior);
        } else {
          HOLE(step);
        }
      }
      FOR_RUNS (LANES, RUN)
        if (stored >= first && stored < end && at.owns_row[l / COLUMNS] &&
            at.owns_column[l % COLUMNS]) {
          const index_t index = index_of(a, at, stored, l);
          FIELDS(STORE)
        }
    }
  }
}

INLINE bool is_inside(const arguments &a, int axis, index_t from, index_t to) {
  return a.end[axis].at - a.start[axis].at == a.grid[axis].value ||
         (from >= a.start[axis].at && to <= a.end[axis].at);
}

/* Tiles with guards take longer, so they go first: those at the ends of the rows, and then those at
 * the ends of the planes. The last tile along an axis may be so thin that two have guards. */
INLINE void locate_edges_first(index_t *tile, const arguments &a) {
  const u32 across = a.tiles[COLUMN].value, edges = SMALLER(3, across);
  const u32 in_edges = gridDim.x / across * edges;
  const bool is_edge = blockIdx.x < in_edges;
  const u32 place = is_edge ? blockIdx.x : blockIdx.x - in_edges;
  const u32 width = is_edge ? edges : across - edges;
  locate(tile, place / width, a.tiles, 2);
  tile[COLUMN] = place % width + (is_edge ? 0 : edges);
  FOR_LANES (3)
    tile[l] = modulo(tile[l] + 2 * a.tiles[l].value - 2, a.tiles[l]);
}

KERNEL {
  index_t first[3], end[3];
  if (SPLITS_WALKS)
    locate_edges_first(first, a);
  else
    locate(first, block, a.tiles, 3);
  FOR_LANES (3) {
    first[l] *= a.side[l].at;
    end[l] = SMALLER(first[l] + a.side[l].at, a.grid[l].value);
  }
  const index_t top = first[ROW] - ROW_HALO, left = first[COLUMN] - COLUMN_HALO;
  places at;
  FOR_LANES (ROWS) {
    const index_t row = top + (int)threadIdx.x / 32 * ROWS + l;
    at.rows[l] = WARPS > 1 ? wrapped(row, a.grid[ROW]) : 0;
    at.owns_row[l] = WARPS == 1 || (row >= first[ROW] && row < end[ROW]);
  }
  FOR_LANES (COLUMNS) {
    const index_t column = left + (int)threadIdx.x % 32 * COLUMNS + l;
    at.columns[l] = l % RUN ? at.columns[l - l % RUN] + l % RUN : wrapped(column, a.grid[COLUMN]);
    at.owns_column[l] = column >= first[COLUMN] && column < end[COLUMN];
  }
#if SPLITS_WALKS
  if (is_inside(a, PLANE, first[PLANE] - 2 * PLANE_HALO, end[PLANE] + PLANE_HALO + PLANES) &&
      is_inside(a, ROW, top, top + WARPS * ROWS) && is_inside(a, COLUMN, left, left + 32 * COLUMNS))
    return walk<true, UNROLLED>(a, at, first[PLANE], end[PLANE]);
#endif
  walk<false, SPLITS_WALKS ? 1 : UNROLLED>(a, at, first[PLANE], end[PLANE]);
}
