/* One launch for many like regions: each has a row of arguments, and the next stretch of blocks. */
typedef struct table {
  WORD index_t backwards;
  WORD u64 rows_per_block; /* times 2^32 */
  WORD u32 turns;          /* the number of rows, if they advance side by side instead; or 0 */
  i64 starts[TABLE_ROWS + 1];
  arguments rows[TABLE_ROWS];
} table;

/* Among regions of one size, the first guess is right or next to it. */
INLINE int find_row(const table *t, i64 block) {
  int row = block * t->rows_per_block >> 32;
  while (block < t->starts[row])
    row--;
  while (block >= t->starts[row + 1])
    row++;
  return row;
}
