/* Where the threads' runs follow one another, a whole warp trades their elements, so that each of
 * its stores fills sectors. */
template <int Count, int Alignment, class T>
INLINE void store_with_warp(T *memory, const T *lanes, index_t threads_left) {
  __shared__ T all_traded[THREADS * Count];
  const int lane = threadIdx.x % 32;
  if (threads_left + lane < 32)
    return store_run<Count, Alignment>(memory, lanes);
  T *traded = all_traded + (threadIdx.x - lane) * Count;
  FOR_LANES (Count)
    traded[lane * Count + l] = lanes[l];
  __syncwarp();
  FOR_LANES (Count)
    memory[l * 32 + lane - lane * Count] = traded[l * 32 + lane];
  __syncwarp();
}

/* Each thread computes one point of loops that were unrolled into patches. */
KERNEL {
  HOLE(prefetch);
  const index_t position = block * THREADS + (int)threadIdx.x;
  if (position >= a.total)
    return;
  index_t at[outputs_rank];
  locate(at, position, a.outputs, outputs_rank);
  HOLE(addresses);
  HOLE(body);
}
