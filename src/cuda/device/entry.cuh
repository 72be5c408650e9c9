/* Waits for the kernel before this one, which the launch was allowed to overlap, and gives the
 * block's number. Going backwards in turn, a kernel starts on data that is still in L2. */
INLINE index_t begin_block(int backwards) {
#if ARCHITECTURE >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  return backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
}

#if RIM_RANK
/* A thread for each point around the box. The rim is a slab for each axis: the points that lie
 * outside the box along that axis, and inside it along all later ones. */
INLINE void run_rim(const arguments &a, unsigned_index point) {
  int slab = 0;
  FOR_LANES (RIM_RANK)
    if (slab == l && point >= a.rim[l].slab_points) {
      point -= a.rim[l].slab_points;
      slab++;
    }
  if (slab == RIM_RANK)
    return;
  index_t at[RIM_RANK];
  UNROLL for (int axis = RIM_RANK - 1; axis >= 0; axis--) {
    const index_t start = a.rim[axis].start, inside = a.rim[axis].length;
    unsigned_index length = axis > slab ? inside : a.rim[axis].extent - (axis == slab ? inside : 0);
    index_t step = axis ? point % length : point;
    point /= length;
    at[axis] = step + (axis > slab ? start : axis == slab && step >= start ? inside : 0);
  }
  HOLE(rim);
}
#endif

/* The ends of rows share their lines with the box, so their blocks are spread among its own, a
 * share of rim_share / 2^32. Those of the other slabs come first. */
INLINE void run_region(const arguments &a, index_t block) {
#if RIM_RANK
  const bool is_first = block < a.first_blocks;
  const u64 progress = is_first ? 0 : (block - a.first_blocks) * a.rim_share;
  const index_t rim_before = is_first ? block : a.first_blocks + (index_t)(progress >> 32);
  if (is_first || ((progress + a.rim_share) ^ progress) >> 32)
    return run_rim(a, rim_before * THREADS + threadIdx.x);
  block -= rim_before;
#endif
  run_block(a, block);
}

#define ENTRY(input) \
  extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS) KERNEL_NAME(const input)
#if TABLE_ROWS
ENTRY(table t) {
  const index_t block = begin_block(t.backwards), row = find_row(&t, block);
  run_region(t.rows[row], block - t.starts[row]);
}
#else
ENTRY(arguments a) { run_region(a, begin_block(a.backwards)); }
#endif
