/* Plans that run often enough for a GPU to replay them as graphs. */
#include "../standin/standin.h"
#include "support/expressions.h"
#include "support/gpu.h"

enum { RUNS = 9, LENGTH = 40000, OUT_OF_MEMORY = 2 };

/* One more reduction that needs the one before. */
#define FLIP "y = max(y) - y;"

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

/* In the last run, the result has room only once the scan's block is freed. */
TEST(memory_is_not_freed_under_launches_that_are_held) {
  afc_array x = evaluated(afc_zeros(context, AFC_I64, AFC_DIMS(LENGTH)));
  for (int run = 0; run < RUNS; run++) {
    afc_array y = afc_expr("y:" FLIP FLIP FLIP FLIP
                           "y = cumulative_sum(y + 1); tile(sum(y + y[::-1]), 20000)",
                           AFC_ARRAYS(x));
    if (run == RUNS - 1)
      set_option(MEMORY_LIMIT, afc_get_counter(context, AFC_COUNTER_BYTES_RESERVED) + 80000);
    assert_ok(afc_eval(y));
    assert_each(y, (int64_t)LENGTH * (LENGTH + 1));
  }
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

CHILD(lose_held_launches) {
  open_context(NULL);
  repeat_launches();
  afc_array counts = several_launches(LENGTH, 1);
  STANDIN(break_device)();
  assert_fails(afc_eval(counts), DEVICE, "ILLEGAL_ADDRESS");
  assert_fails(afc_sync(context), DEVICE, "sticky");
}

TEST(held_launches_that_are_lost_are_reported) {
  if (!on_standin())
    skip();
  set_variable("LSAN_OPTIONS", "detect_leaks=0"); /* a broken GPU frees nothing */
  run_child(lose_held_launches);
}
