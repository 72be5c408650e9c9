/* An item is a block of lanes along one axis. */
KERNEL {
  const arguments a = *packed;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    index_t at[outputs_rank];
    locate(at, item, a.outputs, outputs_rank);
    at[INNER_AXIS] *= BLOCK;
    const index_t count = SMALLER(a.lane_extent - at[INNER_AXIS], BLOCK);
    HOLE(body);
  }
  HOLE(close);
}
