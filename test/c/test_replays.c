/* Plans that run often enough for a GPU to replay them as graphs. */
#include "../standin/standin.h"
#include "support/expressions.h"
#include "support/gpu.h"

#include <pthread.h>

enum { RUNS = 9, LENGTH = 40000, OUT_OF_MEMORY = 2 };

/* One more reduction that needs the one before. */
#define FLIP "y = max(y) - y;"
#define SORTS "y = sort(sort(sort(sort(sort(y, 0), 1), 0), 1), 0);"
#define TURN "y = cumulative_max(max(y, 1, True) - y, 0);"

/* A clear, a scatter, and reductions with and without a merge. */
static afc_array several_launches(int64_t length, int shift) {
  afc_array x = evaluated(afc_arange(context, 0, (double)length, 1, AFC_I64));
  return afc_expr("x, s: y = x;" FLIP FLIP "y = y + s; c = bincount(y % 4, 4); c * min(y) + sum(c)",
                  AFC_ARRAYS(x, afc_int(shift)));
}

static void assert_launches_give_the_answer(int64_t length, int shift) {
  afc_scope scope = afc_scope_begin(context);
  int64_t each = length / 4 * shift + length;
  assert_each(several_launches(length, shift), each);
  assert_ok(afc_scope_end(scope));
}

static void repeat_launches(void) {
  for (int run = 0; run < RUNS; run++)
    assert_launches_give_the_answer(LENGTH, run);
}

TEST(a_replay_follows_new_addresses_and_literals) {
  afc_array kept[RUNS];
  for (int run = 0; run < RUNS; run++)
    kept[run] = evaluated(several_launches(LENGTH, run));
  for (int run = 0; run < RUNS; run++)
    assert_each(kept[run], LENGTH / 4.0 * run + LENGTH);
}

TEST(a_replay_follows_a_length_that_changes) {
  afc_array x = evaluated(afc_arange(context, 0, 4 * LENGTH, 1, AFC_I64));
  for (int run = 0; run < 8 * RUNS; run++) {
    int64_t n = (run / (2 * RUNS) % 2 ? 3 * LENGTH : 100) + 7 * run;
    assert_each(afc_expr("x, n: y = x[:n];" FLIP FLIP FLIP FLIP FLIP FLIP FLIP FLIP "sum(y + 1)",
                         AFC_ARRAYS(x, afc_int(n))),
                n * (n + 1) / 2.0);
  }
}

TEST(a_repeated_plan_is_one_launch_for_the_driver) {
  if (!on_standin())
    skip();
  repeat_launches();
  afc_array counts = several_launches(LENGTH, 1);
  STANDIN(fail)("cuLaunchKernelEx", 1, 1, OUT_OF_MEMORY);
  assert_each(counts, LENGTH / 4.0 + LENGTH);
  assert_false(STANDIN(has_failed)());
  STANDIN(fail)("", 0, 0, 0);
}

TEST(replays_outlast_the_memory_that_they_used) {
  for (int round = 0; round < 3; round++) {
    repeat_launches();
    assert_ok(afc_trim(context));
  }
}

TEST(library_calls_and_copies_run_between_the_graphs) {
  afc_array ones = evaluated(afc_ones(context, AFC_F64, AFC_DIMS(40, 40)));
  afc_array x = evaluated(afc_zeros(context, AFC_F64, AFC_DIMS(40, 40)));
  FOR_PASSES (run, RUNS)
    assert_ok(afc_replace(&x, afc_expr("x, ones, k: y = (x + k) @ ones / 40;" SORTS SORTS
                                       "y = irfft(rfft(y), 40);" SORTS SORTS
                                       "y = put(x, i32(ones[0, :1]), 0, 0) * 0 + y;" SORTS SORTS
                                       "y = (y + 1) @ ones; y / 40 - 1",
                                       AFC_ARRAYS(x, ones, afc_int(run)))));
  assert_each_near(x, 1e-12, RUNS * (RUNS - 1) / 2.0);
}

/* Rows that several blocks share, in a cluster where the card has those. */
TEST(long_rows_are_replayed_too) {
  afc_array x =
      evaluated(afc_broadcast_to(samples(AFC_I32, 1, AFC_DIMS(LENGTH)), AFC_DIMS(5, LENGTH)));
  FOR_PASSES (run, RUNS)
    assert_each(
        afc_expr("y, k: y = y + k;" TURN TURN TURN TURN TURN TURN "y", AFC_ARRAYS(x, afc_int(run))),
        sample(1, i % LENGTH));
}

TEST(launches_do_without_a_graph_that_the_driver_refuses) {
  if (!on_standin())
    skip();
  const char *refused[] = {"cuGraphCreate", "cuGraphAddKernelNode_v2",
                           "cuGraphInstantiateWithFlags", "cuGraphExecKernelNodeSetParams_v2",
                           "cuGraphLaunch"};
  FOR_EACH (function, refused) {
    open_context(NULL);
    STANDIN(fail)(*function, 1, 1, OUT_OF_MEMORY);
    repeat_launches();
    assert_true(STANDIN(has_failed)());
  }
}

CHILD(replay_on_a_broken_device) {
  open_context(NULL);
  repeat_launches();
  afc_array counts = several_launches(LENGTH, 1);
  STANDIN(break_device)();
  assert_fails(afc_eval(counts), DEVICE, "ILLEGAL_ADDRESS");
  assert_fails(afc_sync(context), DEVICE, "sticky");
}

TEST(a_replay_on_a_broken_device_is_reported) {
  if (!on_standin())
    skip();
  set_variable("LSAN_OPTIONS", "detect_leaks=0"); /* a broken GPU frees nothing */
  run_child(replay_on_a_broken_device);
}

/* Three kernels that no schedule of loops can join, and a test. */
static afc_function count_up(void) {
  afc_array x = afc_placeholder(context, AFC_I32, AFC_DIMS(50, 70));
  afc_array y = afc_expr("x: y = sort(x, 0); sort(y, 1) + 1", AFC_ARRAYS(x));
  return afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(y, afc_expr("y: y[0, 0] >= 20", AFC_ARRAYS(y))));
}

TEST(a_gpu_tests_a_loop_itself_unless_the_driver_refuses) {
  require_gpu();
  afc_function f = count_up();
  for (int first = 0; first < 3 + on_standin(); first++) {
    afc_array x = evaluated(afc_full(context, afc_int(first), AFC_I32, AFC_DIMS(50, 70))), y[2];
    if (first == 3)
      STANDIN(fail)("cuGraphLaunch", 1, 1, OUT_OF_MEMORY);
    assert_ok(
        afc_iterate(f, (afc_loop){first == 1 ? 5 : 99, 1, .until = true}, 2, y, AFC_ARRAYS(x)));
    int64_t launches =
        cost_of(y[0]).launches; /* which counts one pass of a loop that the GPU tests */
    assert_true(first == 3 ? launches >= 3 * 17 : launches < 8 || !on_standin());
    assert_each(y[0], first == 1 ? 6 : 20);
  }
}

static void *wait_at(void *barrier) {
  pthread_barrier_wait(barrier);
  return NULL;
}

/* The first product reads the state, which moves. The transforms stay where they are. */
static void assert_libraries_in_a_loop(bool are_captured) {
  afc_array ones = evaluated(afc_ones(context, AFC_F64, AFC_DIMS(40, 40)));
  afc_array x = afc_placeholder(context, AFC_F64, AFC_DIMS(40, 40)), y;
  afc_array next =
      afc_expr("x, ones: irfft(2 * rfft(x @ ones + 40), 40) / 80", AFC_ARRAYS(x, ones));
  afc_function f = afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(next));
  for (int run = 0; run < RUNS; run++) {
    if (on_standin() && run == RUNS - 1)
      STANDIN(fail)("cufftXtExec", 1, 1, 6);
    afc_array first = afc_full(context, afc_int(run), AFC_F64, AFC_DIMS(40, 40));
    assert_ok(afc_iterate(f, (afc_loop){60, .carried = 1}, 1, &y, AFC_ARRAYS(first)));
    assert_int_equal(afc_eval(y) == AFC_OK, are_captured || !on_standin() || run < RUNS - 1);
    assert_each_near(y, 1e-12, run + 60);
  }
  if (on_standin())
    STANDIN(fail)("", 0, 0, 0);
}

TEST(a_function_has_its_library_calls_in_graphs_unless_the_host_has_threads) {
  assert_libraries_in_a_loop(true);
  pthread_t thread;
  static pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, 2);
  assert_int_equal(pthread_create(&thread, NULL, wait_at, &barrier), 0);
  assert_libraries_in_a_loop(false);
  wait_at(&barrier);
  pthread_join(thread, NULL);
}
