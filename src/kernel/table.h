/* The arguments of one launch for many like regions, as device/table.h reads them. */
#ifndef AFC_KERNEL_TABLE_H
#define AFC_KERNEL_TABLE_H

#include "kernel/target.h"

enum { TABLE_SCALE_WORD = 1, TABLE_TURNS_WORD, TABLE_STARTS_WORD };

typedef struct table {
  int rows;
  uint64_t words[MAX_ARGUMENTS];
} table;

/* How many rows of so many words fit, each with its start. */
static inline int table_capacity(int row_words) {
  return (MAX_ARGUMENTS - TABLE_STARTS_WORD - 1) / (row_words + 1);
}

static inline size_t table_words(const program *p) {
  return TABLE_STARTS_WORD + 1 + (size_t)p->table_rows * (p->arguments.count + 1);
}

static inline size_t table_row_word(const program *p, int row) {
  return TABLE_STARTS_WORD + 1 + (size_t)p->table_rows + (size_t)row * p->arguments.count;
}

/* Adds the program's present arguments, and gives the blocks of all the rows so far. Rows take
 * turns only if all would, and have as many blocks. */
static inline int64_t table_add(table *t, const program *p, int64_t blocks, bool takes_turns) {
  uint64_t *starts = t->words + TABLE_STARTS_WORD, *row = t->words + table_row_word(p, t->rows);
  memcpy(row, p->arguments.at, p->arguments.count * sizeof *row);
  starts[0] = 0;
  takes_turns &= !t->rows || (t->words[TABLE_TURNS_WORD] && starts[1] == (uint64_t)blocks);
  t->words[TABLE_TURNS_WORD] = takes_turns ? (uint64_t)t->rows + 1 : 0;
  uint64_t total = starts[t->rows] + (uint64_t)blocks;
  starts[++t->rows] = total;
  t->words[TABLE_SCALE_WORD] = ((uint64_t)t->rows << 32) / total;
  return (int64_t)total;
}

#endif
