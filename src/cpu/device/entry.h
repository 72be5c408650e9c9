#define ENTRY(input) \
  __attribute__((visibility("default"))) void KERNEL_NAME(const input, i64 task, char *scratch)

#if TABLE_ROWS
ENTRY(table *t) {
  const int row = find_row(t, task);
  run_task(t->rows + row, task - t->starts[row], scratch);
}
#else
ENTRY(arguments *a) { run_task(a, task, scratch); }
#endif
