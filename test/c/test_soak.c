/* Long runs: memory, mappings, threads and descriptors stay flat. */
#include "../standin/standin.h"
#include "support/expressions.h"
#include "support/gpu.h"

#include <dirent.h>
#include <malloc.h>

typedef struct usage {
  int64_t heap_bytes, mappings, threads, descriptors, driver_objects;
} usage;

static int64_t count_entries(const char *path) {
  DIR *folder = opendir(path);
  int64_t count = 0;
  while (folder && readdir(folder))
    count++;
  assert_true(folder && closedir(folder) == 0);
  return count;
}

static int64_t count_lines(const char *path) {
  FILE *file = fopen(path, "r");
  int64_t count = 0;
  for (int c; file && (c = getc(file)) != EOF;)
    count += c == '\n';
  assert_true(file && fclose(file) == 0);
  return count;
}

static usage measure(void) {
  assert_ok(afc_sync(context));
  assert_ok(afc_trim(context));
  struct mallinfo2 heap = mallinfo2();
  usage now = {(int64_t)(heap.uordblks + heap.hblkhd), count_lines("/proc/self/maps"),
               count_entries("/proc/self/task"), count_entries("/proc/self/fd"), 0};
  for (standin_resource kind = 0; on_standin() && kind < STANDIN_RESOURCES; kind++)
    now.driver_objects += STANDIN(live)(kind);
  return now;
}

/* Runs `step` so many times, and compares the end with the end of the warm-up. */
static void assert_flat(int warm_up, int steps, int64_t heap_slack, void (*step)(int)) {
  usage warm = {0};
  for (int i = 0; i < steps; i++) {
    if (i == warm_up)
      warm = measure();
    step(i);
  }
  usage end = measure();
  assert_between(end.heap_bytes, 0, warm.heap_bytes + heap_slack);
  assert_between(end.mappings, 1, warm.mappings + 8);
  assert_between(end.threads, 1, warm.threads);
  assert_between(end.descriptors, 1, warm.descriptors);
  assert_between(end.driver_objects, 0, warm.driver_objects);
}

/* Every step differs from the last, and one in 16 is an expression never seen before. */
static void evaluate_a_new_shape(int step) {
  afc_scope scope = afc_scope_begin(context);
  int start = step / 64 * 4 + step % 4, rows = 5 + start % 61, columns = 5 + start % 67;
  afc_array column = SLICE(count_to(start + rows, AFC_I32), {start, AFC_OMIT, 1});
  afc_array table = evaluated(afc_add(afc_expand_dims(column, 1), count_to(columns, AFC_I32)));
  if (step % 5000 == 0) {
    int32_t values[65 * 71];
    assert_ok(afc_to_host(table, values, bytes_of(table)));
    assert_int_equal(values[rows * columns - 1], start + rows + columns - 2);
  }
  assert_ok(afc_scope_end(scope));
}

TEST(a_million_evaluations_of_changing_shapes) {
  assert_flat(20000, on_standin() ? 60000 : 1000000, 2 * MIB, evaluate_a_new_shape);
  assert_counter(HANDLES, 0);
  assert_between(counter(COMPILES), 0, 16);
}

static void reopen_and_evaluate(int step) {
  open_context(NULL);
  assert_ok(afc_timer_start(context));
  assert_ok(afc_eval(count_to(step % 100 || on_standin() ? 100 : 200000, AFC_I32)));
}

TEST(two_thousand_contexts) { assert_flat(200, 2000, 64 * KIB, reopen_and_evaluate); }

static const char *first_compiler;

/* Kernels of different compilers are different kernels, and a path has endless spellings. */
static void load_a_new_kernel(int step) {
  char path[2 * KIB];
  memset(path, '/', step);
  snprintf(path + step, sizeof path - step, "%s", first_compiler);
  setenv("AFC_CC", path, true);
  open_context("cpu");
  assert_i32(count_to(2, AFC_I32), 0, 1);
  assert_counter(COMPILES, 1);
}

TEST(the_kernel_cache_is_bounded) {
  set_variable("AFC_CACHE_BYTES", "0");
  set_variable("TEST_OBJECT", scratch_path("kernel.so"));
  /* It compiles once, and from then on copies. The output's name comes last. */
  set_variable("AFC_CC",
               first_compiler = write_file(
                   "cc", "#!/bin/sh\n"
                         "for output; do :; done\n"
                         "[ -e \"$TEST_OBJECT\" ] && exec cp \"$TEST_OBJECT\" \"$output\"\n"
                         "cc \"$@\" && cp \"$output\" \"$TEST_OBJECT\"\n"));
  assert_flat(600, 800, MIB, load_a_new_kernel);
}
