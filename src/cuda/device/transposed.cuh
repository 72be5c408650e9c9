/* A block reads its tile of each transposed input along the cross axis into shared memory, and then
 * computes along the inner axis, so that every global access is coalesced. */
KERNEL {
  index_t origin[outputs_rank];
  locate(origin, block, a.outputs, outputs_rank);
  const index_t inner = origin[INNER_AXIS] * INNER_SIDE, cross = origin[CROSS_AXIS] * CROSS_SIDE;
  HOLE(tiles);
  {
    tile_run runs[LANES / STAGE_WIDTH];
    cover_tile<CROSS_SIDE, STAGE_WIDTH>(runs, cross, a.cross_extent, inner, a.inner_extent);
    HOLE(stage);
  }
  __syncthreads();
  tile_run runs[LANES / WIDTH];
  cover_tile<INNER_SIDE, WIDTH>(runs, inner, a.inner_extent, cross, a.cross_extent);
  HOLE(body);
}
