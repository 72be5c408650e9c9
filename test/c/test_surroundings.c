/* Hosts that are odd or missing something: compilers, paths, locales, signals, stacks, forks and
 * exits. */
#include "support/expressions.h"

#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* An expression whose kernel this process has not compiled: each has one more op than the last.
 * Its value is 1.5 and 3. */
static afc_array new_kernel(void) {
  static int depth;
  afc_array x = F32(1, 2);
  for (int op = depth++; op > 0; op--)
    x = afc_abs(x);
  return afc_multiply(x, afc_float(1.5));
}

static void assert_compiling_works(void) {
  int64_t compiles = counter(COMPILES);
  assert_f32(new_kernel(), 1.5, 3);
  assert_counter(COMPILES, compiles + 1);
}

/* ---- The C compiler ---- */

TEST(a_missing_compiler_is_named_and_stored_arrays_still_work) {
  set_variable("AFC_CC", scratch_path("no-such-cc"));
  open_context("cpu");
  assert_fails(afc_eval(new_kernel()), COMPILE, "no-such-cc");
  assert_contains(afc_last_error(), "AFC_CC");
  assert_i32(I32(1, 2), 1, 2);
}

TEST(a_failing_compiler_is_quoted_and_tried_again) {
  const char *switch_file = write_file("broken", "");
  wrap_compiler("cc", format_text("[ -e '%s' ] && echo out of ink >&2 && exit 1", switch_file));
  open_context("cpu");
  afc_array a = new_kernel();
  assert_fails(afc_eval(a), COMPILE, "out of ink");
  assert_int_equal(unlink(switch_file), 0);
  assert_f32(a, 1.5, 3);
}

TEST(a_compiler_that_writes_nothing_or_dies_is_an_error) {
  const char *scripts[] = {"exit 0", "kill -9 $$"};
  FOR_EACH (script, scripts) {
    set_variable("AFC_CC", write_file("cc", format_text("#!/bin/sh\n%s\n", *script)));
    open_context("cpu");
    assert_fails(afc_eval(new_kernel()), COMPILE, "afc_eval");
  }
}

TEST(a_missing_temporary_folder_is_named) {
  set_variable("TMPDIR", scratch_path("no-such-folder"));
  set_variable("AFC_CACHE_BYTES", "0");
  open_context("cpu");
  assert_fails(afc_eval(new_kernel()), COMPILE, "no-such-folder");
}

TEST(paths_may_hold_spaces_and_quotes_and_nothing_is_left_behind) {
  const char *temporary_folder = scratch_path("it's a \"tmp\" $HOME;");
  assert_int_equal(mkdir(temporary_folder, 0700), 0);
  wrap_compiler("my \"c\" compiler's", "");
  set_variable("AFC_CACHE_DIR", scratch_path("the 'cache' \"folder\""));
  set_variable("TMPDIR", temporary_folder);
  open_context(NULL);
  assert_compiling_works();
  assert_int_equal(rmdir(temporary_folder), 0);
}

/* ---- The host program's settings ---- */

static void restore_locale(void *unused) {
  (void)unused;
  setlocale(LC_NUMERIC, "C");
}

/* Few machines have such a locale installed, so this builds one. */
static void use_a_decimal_comma(void) {
  const char *definition =
      write_file("definition", "LC_NUMERIC\ndecimal_point \",\"\n"
                               "thousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n");
  const char *characters =
      write_file("characters", "CHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n");
  const char *command[] = {"localedef",           "-c", "-i", definition, "-f", characters,
                           scratch_path("comma"), NULL};
  finish(start_program(command), 1); /* it warns of the categories left out */
  set_variable("LOCPATH", scratch_path(""));
  assert_non_null(setlocale(LC_NUMERIC, "comma"));
  at_test_end(restore_locale, NULL);
  assert_string_equal(format_text("%.1f", 1.5), "1,5");
}

TEST(a_decimal_comma_changes_nothing) {
  use_a_decimal_comma();
  forget_disk_cache();
  afc_array a = afc_sqrt(afc_square(new_kernel()));
  char printed[32] = "";
  FILE *out = fmemopen(printed, sizeof printed, "w");
  assert_ok(afc_print(a, out));
  fclose(out);
  assert_string_equal(printed, "[1.5 3. ]\n");
  assert_string_equal(format_text("%.1f", 1.5), "1,5");
}

static void restore_sigchld(void *unused) {
  (void)unused;
  signal(SIGCHLD, SIG_DFL);
}

TEST(the_host_may_ignore_sigchld) {
  forget_disk_cache();
  signal(SIGCHLD, SIG_IGN);
  at_test_end(restore_sigchld, NULL);
  assert_compiling_works();
}

static void *work_on_a_small_stack(void *unused) {
  open_context(NULL);
  afc_array x = samples(AFC_I32, 1, AFC_DIMS(40, 40)), chain = x;
  for (int step = 0; step < 2000; step++)
    chain = plus(chain, 1);
  assert_each(afc_subtract(chain, x), 2000);
  assert_ok(afc_eval(contract(afc_max, afc_add, x, x)));
  assert_ok(afc_eval(softmax(samples(AFC_F64, 1, AFC_DIMS(2, 16384)))));
  afc_close(context);
  return unused;
}

CHILD(run_on_a_small_stack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
#ifdef __SANITIZE_ADDRESS__
  pthread_attr_setstacksize(&attributes, 512 * KIB);
#else
  pthread_attr_setstacksize(&attributes, 128 * KIB);
#endif
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, &attributes, work_on_a_small_stack, NULL), 0);
  pthread_join(thread, NULL);
}

TEST(a_small_thread_stack_is_enough) {
  set_variable("AFC_CACHE_BYTES", "0");
  run_child(run_on_a_small_stack);
}

/* ---- Fork and exit ---- */

static afc_array large_sum(void) { return total(count_to(200000, AFC_I64)); }

static void work_after_a_fork(afc_array before) {
  if (on_gpu()) {
    assert_fails(afc_eval(large_sum()), DEVICE, "fork");
    assert_fails(afc_sync(context), DEVICE, "fork");
    assert_null(afc_open("cuda"));
    open_context("cpu");
  } else {
    assert_i64(before, 19999900000);
  }
  assert_i64(large_sum(), 19999900000);
  afc_close(context);
}

TEST_AT_BOTH_WIDTHS(a_forked_child_works_on_the_cpu_and_is_refused_the_gpu) {
  set_option(THREADS, 4);
  afc_array before = large_sum();
  assert_i64(before, 19999900000);
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    setenv("CMOCKA_TEST_ABORT", "1", true);
    alarm(120);
    work_after_a_fork(before);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
  assert_i64(large_sum(), 19999900000);
}

static afc_array kept_until_exit;

static void clean_up_at_exit(void) {
  afc_release(kept_until_exit);
  afc_close(context);
  puts("closed");
}

static void queue_work_at_both_widths(void) {
  open_context(NULL);
  for (int step = 0; step < 20; step++) {
    set_option(INDEX_BITS, step % 2 ? 64 : 32);
    kept_until_exit = evaluated(large_sum());
  }
}

CHILD(close_in_the_first_exit_handler) {
  atexit(clean_up_at_exit);
  queue_work_at_both_widths();
}

CHILD(exit_with_work_queued) { queue_work_at_both_widths(); }

TEST(an_exit_handler_may_close_the_context) {
  assert_string_equal(run_child(close_in_the_first_exit_handler), "closed\n");
}

TEST(a_program_may_exit_with_work_queued) {
  assert_string_equal(run_child(exit_with_work_queued), "");
}
