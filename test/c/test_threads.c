/* Threads with a context each, sharing the kernel cache and the CPU's workers. A thread reports
 * through its own record, since cmocka's checks work only on the main thread. */
#include "support/expressions.h"

#include <pthread.h>

enum { THREADS = 8, QUEUED = 10 };

typedef struct worker {
  pthread_t thread;
  int number;
  int64_t index_bits, compiles, right_answers;
  void (*work)(struct worker *, afc_context *);
} worker;

static pthread_barrier_t starting_line;

static void *run_worker(void *argument) {
  worker *w = argument;
  afc_context *own = afc_open(NULL);
  afc_set_option(own, AFC_OPTION_INDEX_BITS, w->index_bits);
  pthread_barrier_wait(&starting_line);
  w->work(w, own);
  w->compiles = afc_get_counter(own, AFC_COUNTER_COMPILES);
  afc_close(own);
  return NULL;
}

/* Checks that each thread gets so many right answers, and gives the compiles of them all. */
static int64_t run_workers(void (*work)(worker *, afc_context *), int64_t right_answers) {
  worker workers[THREADS];
  pthread_barrier_init(&starting_line, NULL, THREADS);
  FOR_EACH (w, workers) {
    *w = (worker){.number = (int)(w - workers),
                  .index_bits = afc_get_option(context, AFC_OPTION_INDEX_BITS),
                  .work = work};
    assert_int_equal(pthread_create(&w->thread, NULL, run_worker, w), 0);
  }
  FOR_EACH (w, workers)
    pthread_join(w->thread, NULL);
  pthread_barrier_destroy(&starting_line);
  int64_t compiles = 0;
  FOR_EACH (w, workers) {
    assert_int_equal(w->right_answers, right_answers);
    compiles += w->compiles;
  }
  return compiles;
}

static void tally(worker *w, afc_array a, double expected) {
  double item;
  if (afc_item(a, &item) != AFC_OK)
    fprintf(stderr, "thread %d: %s\n", w->number, afc_last_error());
  else
    w->right_answers += item == expected;
}

static void evaluate_one_expression(worker *w, afc_context *own) {
  afc_array x = afc_from_host(own, &w->number, AFC_I32, AFC_DIMS(1));
  for (int first = 0; first < 1000; first += QUEUED) {
    afc_scope scope = afc_scope_begin(own);
    afc_array results[QUEUED];
    for (int k = 0; k < QUEUED; k++)
      afc_eval(results[k] = plus(times(x, 3), first + k));
    for (int k = 0; k < QUEUED; k++)
      tally(w, results[k], 3 * w->number + first + k);
    afc_scope_end(scope);
  }
}

TEST_AT_BOTH_WIDTHS(threads_that_miss_the_same_kernel_compile_it_once) {
  forget_disk_cache();
  assert_int_equal(run_workers(evaluate_one_expression, 1000), 1);
}

static void evaluate_large_arrays(worker *w, afc_context *own) {
  afc_set_option(own, AFC_OPTION_THREADS, 1 + w->number % 4);
  for (int k = 0; k < 3; k++) {
    int64_t n = 140000 + 1000 * k + w->number;
    afc_array line = afc_arange(own, 0, (double)n, 1, AFC_I64);
    afc_eval(line);
    tally(w, total(line), (double)n * (double)(n - 1) / 2);
  }
}

TEST(contexts_share_the_workers) { run_workers(evaluate_large_arrays, 3); }

static void compile_different_kernels(worker *w, afc_context *own) {
  tally(w, afc_square(afc_full(own, afc_int(3), AFC_I8 + w->number % 4, AFC_DIMS(1))), 9);
}

TEST(different_kernels_compile_side_by_side) {
  set_variable("AFC_CACHE_DIR", scratch_path("cache"));
  assert_int_equal(run_workers(compile_different_kernels, 1), 4);
}

static void open_fail_and_close(worker *w, afc_context *own) {
  (void)own;
  for (int k = 0; k < 100; k++) {
    afc_context *brief = afc_open("cpu");
    afc_array a = afc_zeros(brief, AFC_F32, AFC_DIMS(1));
    char expected[32];
    snprintf(expected, sizeof expected, "index %d ", 1 + w->number);
    bool names_own_index = afc_check(afc_index(a, 1 + w->number, 0)) == AFC_ERROR_ARGUMENT &&
                           strstr(afc_last_error(), expected);
    afc_close(brief);
    w->right_answers += names_own_index && afc_check(a) == AFC_ERROR_HANDLE;
  }
}

TEST(contexts_open_fail_and_close_side_by_side) { run_workers(open_fail_and_close, 100); }

static void fail_in_many_ways(worker *w, afc_context *own) {
  afc_array a = afc_zeros(own, AFC_F32, AFC_DIMS(1));
  for (int position = 1; position <= 300; position++)
    w->right_answers += afc_check(afc_index(a, position, 0)) == AFC_ERROR_ARGUMENT;
}

TEST(other_threads_do_not_displace_the_message_of_a_new_failure) {
  afc_array failed = RESHAPE(I32(1), 2);
  run_workers(fail_in_many_ways, 300);
  assert_fails(failed, SHAPE, "afc_reshape");
}

/* The stand-in's transforms take quadratic time. */
static void transform_and_multiply(worker *w, afc_context *own) {
  int64_t length = strstr(afc_description(own), "stand-in") ? 101 : 10007;
  afc_array x = afc_full(own, afc_int(w->number), AFC_F64, AFC_DIMS(length));
  afc_array a = afc_full(own, afc_int(w->number), AFC_F64, AFC_DIMS(40, 40));
  for (int pass = 0; pass < 3; pass++) {
    tally(w, afc_round(total(afc_abs(afc_fft(x, AFC_ALL_AXES)))), (double)(w->number * length));
    tally(w, total(afc_matmul(a, a)), 64000.0 * w->number * w->number);
  }
}

TEST(threads_share_the_libraries) { run_workers(transform_and_multiply, 6); }
