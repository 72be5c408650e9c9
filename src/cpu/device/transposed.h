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
#if HAS_BOUNDARY /* A tile at an edge of the box takes the points beyond it, one at a time. */
    const index_t first = inner ? inner : -a.inner_before;
    const index_t end = inner + count + (inner + count == a.inner_extent ? a.inner_after : 0);
    const index_t end_row = cross + rows + (cross + rows == a.cross_extent ? a.cross_after : 0);
    for (index_t row = cross ? cross : -a.cross_before; row < end_row; row++) {
      const index_t skipped = row >= 0 && row < a.cross_extent ? count : 0;
      for (index_t step = first; step < end - skipped; step++) {
        const index_t column = step < inner ? step : step + skipped;
        HOLE(boundary);
      }
    }
#endif
  }
  HOLE(close);
}
