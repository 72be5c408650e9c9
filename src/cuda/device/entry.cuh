/* Waits for the kernel before this one, which the launch was allowed to overlap, and gives the
 * block's number. Going backwards in turn, a kernel starts on data that is still in L2. */
INLINE index_t begin_block(int backwards) {
#if ARCHITECTURE >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  return backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
}

#if BOUNDARY_RANK
/* A thread for each point around the box. The boundary is a slab for each axis: the points that lie
 * outside the box along that axis, and inside it along all later ones. */
INLINE void run_boundary(const arguments &a, unsigned_index point) {
  int slab = 0;
  FOR_LANES (BOUNDARY_RANK)
    if (slab == l && point >= a.boundary[l].slab_points) {
      point -= a.boundary[l].slab_points;
      slab++;
    }
  if (slab == BOUNDARY_RANK)
    return;
  index_t at[BOUNDARY_RANK];
  UNROLL for (int axis = BOUNDARY_RANK - 1; axis >= 0; axis--) {
    const index_t start = a.boundary[axis].start, inside = a.boundary[axis].length;
    unsigned_index length =
        axis > slab ? inside : a.boundary[axis].extent - (axis == slab ? inside : 0);
    index_t step = axis ? point % length : point;
    point /= length;
    at[axis] = step + (axis > slab ? start : axis == slab && step >= start ? inside : 0);
  }
  HOLE(boundary);
}
#endif

#if LOOKUP_BYTES
/* No load has a condition, so all are in flight together. */
template <int Room, class T> INLINE void copy_table(char *table, const T *from, int last) {
  UNROLL for (int first = 0; first < Room; first += THREADS) {
    const int at = first + threadIdx.x % THREADS;
    const T entry = from[SMALLER(at, last)];
    if (at < Room)
      ((T *)table)[at] = entry;
  }
}

/* The arguments, with small arrays that are gathered from moved into shared memory. Those share one
 * array, so that an index is scaled once for all of them. */
INLINE arguments with_tables(const arguments &given) {
  __shared__ __align__(16) char tables[LOOKUP_BYTES];
  arguments a = given;
  if (threadIdx.x % THREADS < LONGEST_LOOKUP) {
    HOLE(copies);
  }
  HOLE(tables);
  __syncthreads();
  return a;
}
#else
#define with_tables(a) a
#endif

/* The ends of rows share their lines with the box, so their blocks are spread among its own, a
 * share of boundary_share / 2^32. Those of the other slabs come first. */
INLINE void run_region(const arguments &a, index_t block) {
#if BOUNDARY_RANK
  const bool is_first = block < a.first_blocks;
  const u64 progress = is_first ? 0 : (block - a.first_blocks) * a.boundary_share;
  const index_t boundary_before = is_first ? block : a.first_blocks + (index_t)(progress >> 32);
  if (is_first || ((progress + a.boundary_share) ^ progress) >> 32)
    return run_boundary(a, boundary_before * THREADS + threadIdx.x);
  block -= boundary_before;
#endif
  run_block(with_tables(a), block);
}

#define ENTRY(input) \
  extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS) KERNEL_NAME(const input)
#if TABLE_ROWS
ENTRY(table t) {
  const u32 block = begin_block(t.backwards), row = t.turns ? block % t.turns : find_row(&t, block);
  run_region(t.rows[row], t.turns ? block / t.turns : block - t.starts[row]);
}
#else
ENTRY(arguments a) { run_region(a, begin_block(a.backwards)); }
#endif
