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
