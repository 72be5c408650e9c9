/* The harness rejects times that no card could reach, and accepts those that its cache explains. */
#include "harness/timing.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const gpu_facts card = {
    .l2_bytes = 50e6, .bytes_per_second = 3e12, .operations_per_second = 60e12};

static bool rejects(gpu_facts gpu, double microseconds, double bytes, double operations) {
  bench b = {.gpu = gpu};
  check_physical(&b, "a test", 1e-6 * microseconds, bytes, operations);
  return b.failures > 0;
}

static void memory_has_a_limit(void **state) {
  (void)state;
  assert_false(rejects(card, 1000, 3e9, 0));
  assert_true(rejects(card, 800, 3e9, 0));
}

static void arithmetic_has_a_limit(void **state) {
  (void)state;
  assert_false(rejects(card, 2000, 1e6, 120e9));
  assert_true(rejects(card, 1700, 1e6, 120e9));
}

static void the_cache_is_allowed_for(void **state) {
  (void)state;
  assert_false(rejects(card, 5, 40e6, 0));   /* all of it fits */
  assert_false(rejects(card, 45, 200e6, 0)); /* part is left from the last kernel */
  assert_true(rejects(card, 10, 200e6, 0));
}

static void unknown_limits_reject_nothing(void **state) {
  (void)state;
  assert_false(rejects((gpu_facts){0}, 1, 3e9, 120e9));
}

static afc_status only_queue(void *calls) {
  ++*(int *)calls;
  return AFC_OK;
}

/* The work is an hour's worth, which nothing waits for. */
static void an_unsynced_timing_is_rejected(void **state) {
  (void)state;
  bench b = {.context = afc_open("cpu"), .gpu = card, .batch_us = 10};
  int calls = 0;
  double seconds;
  assert_int_equal(time_job(&b, (job){only_queue, &calls, .native = false}, &seconds), AFC_OK);
  assert_true(calls > BATCHES);
  assert_true(rejects(card, 1e6 * seconds, 3600 * card.bytes_per_second, 0));
  afc_close(b.context);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(memory_has_a_limit), cmocka_unit_test(arithmetic_has_a_limit),
      cmocka_unit_test(the_cache_is_allowed_for), cmocka_unit_test(unknown_limits_reject_nothing),
      cmocka_unit_test(an_unsynced_timing_is_rejected)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
