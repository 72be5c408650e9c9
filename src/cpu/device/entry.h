#define ENTRY(input) \
  __attribute__((visibility("default"))) void KERNEL_NAME(const input, i64 task, char *scratch)

#if TABLE_ROWS
ENTRY(table *t) {
  /* Where the rows take turns, each task does a small part of every one. */
  const int first = t->turns ? 0 : find_row(t, task), turns = LARGER(t->turns, 1);
  for (int row = first; row < first + turns; row++) {
    arguments a = t->rows[row];
    a.items_per_task = (a.items_per_task + turns - 1) / turns;
    run_task(&a, task - t->starts[first], scratch);
  }
}
#else
ENTRY(arguments *a) { run_task(a, task, scratch); }
#endif
