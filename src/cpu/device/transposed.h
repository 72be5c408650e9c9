/* An item is a tile. Transposed inputs are copied along their own rows into padded scratch memory:
 * read in place, the lines of one column could all compete for the same cache set. */
KERNEL {
  const arguments a = *packed;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    index_t at[outputs_rank];
    locate(at, item, a.outputs, outputs_rank);
    const index_t inner = at[INNER_AXIS] * BLOCK, cross = at[CROSS_AXIS] * ROWS;
    const index_t count = SMALLER(a.inner_extent - inner, BLOCK);
    const index_t rows = SMALLER(a.cross_extent - cross, ROWS);
    for (index_t column = 0; column < count; column++) {
      HOLE(stage);
    }
    for (index_t row = 0; row < rows; row++) {
      HOLE(body);
    }
  }
  HOLE(close);
}
