/* Each thread computes one point of loops that were unrolled into patches. Threads lie in tiles of
 * GROUP along the inner axis, which may trade their results, by CROSS_SIDE along the cross axis. */
struct patch {
  index_t at[outputs_rank]; /* a thread that is not alive repeats another */
  int member, members;      /* its place along the tile, and how many of those are alive */
  bool alive;
};

INLINE patch place_patch(const arguments &a, index_t block) {
  const index_t tile = block * (THREADS / GROUP / CROSS_SIDE) + threadIdx.x / GROUP / CROSS_SIDE;
  patch p;
  p.alive = tile < a.tiles;
  locate(p.at, !TRADES || p.alive ? tile : 0, a.outputs, outputs_rank);
#if CROSS_SIDE > 1
  const index_t row = p.at[CROSS_AXIS] * CROSS_SIDE + threadIdx.x % CROSS_SIDE;
  p.alive &= row < a.cross_extent;
  p.at[CROSS_AXIS] = SMALLER(row, a.cross_extent - 1);
#endif
#if GROUP > 1
  p.member = threadIdx.x / CROSS_SIDE % GROUP;
  p.members = p.alive ? SMALLER(a.inner_extent - p.at[INNER_AXIS] * GROUP, GROUP) : 0;
  p.alive = p.member < p.members;
  p.at[INNER_AXIS] = p.at[INNER_AXIS] * GROUP + (p.alive ? p.member : 0);
#endif
  return p;
}

#if CROSS_SIDE > 1 && TRADES
/* One run of each thread. A warp loads along the cross axis, and stores whole rows of this. */
template <class T, int Count> struct traded_rows {
  __align__(16) T rows[CROSS_SIDE][GROUP * Count + 16 / sizeof(T)]; /* against bank conflicts */
  index_t starts[CROSS_SIDE];
  int members[CROSS_SIDE];
};

template <class T, int Count>
INLINE void put_in_row(traded_rows<T, Count> &t, const patch &p, index_t index, const T *lanes) {
  const int row = threadIdx.x % CROSS_SIDE;
  put_run<Count>(t.rows[row] + p.member * Count, lanes);
  if (p.member == 0) {
    t.starts[row] = index;
    t.members[row] = p.members;
  }
}

/* Every run starts on a multiple of Alignment bytes. */
template <int Alignment, class T, int Count>
INLINE void store_rows(const traded_rows<T, Count> &t, T *array) {
  const int bytes = Count * sizeof(T), unit = LARGER(Alignment, 4);
  const int team = SMALLER(LARGER(GROUP * bytes / unit, GROUP), 32);
  FOR_LANES (CROSS_SIDE *team / THREADS) {
    const int row = (l * THREADS + threadIdx.x) / team;
    if (Alignment >= 4)
      store_traded<GROUP * bytes / unit, team>((piece<unit> *)(array + t.starts[row]),
                                               (const piece<unit> *)t.rows[row],
                                               t.members[row] * (bytes / unit));
    else
      store_traded<GROUP * Count, team>(array + t.starts[row], t.rows[row], t.members[row] * Count);
  }
}
#endif

KERNEL {
  HOLE(prefetch);
  const patch p = place_patch(a, block);
  if (!TRADES && !p.alive)
    return;
  HOLE(addresses);
  HOLE(body);
}
