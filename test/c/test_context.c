/* Errors, contexts, options and their variables, counters, the pool and the timer. */
#include "support/expressions.h"

#include <pthread.h>

/* ---- Errors ---- */

TEST(a_failure_names_the_function_and_the_shapes) {
  afc_array a = afc_ones(context, AFC_F32, AFC_DIMS(4, 3)), b = count_to(5, AFC_F32);
  assert_fails(afc_add(a, b), SHAPE, "afc_add: shapes (4, 3) and (5,) do not broadcast");
}

TEST(the_first_failure_passes_through_an_expression) {
  afc_array failed = RESHAPE(I32(1, 2, 3), 2, 2);
  afc_array later = total(afc_add(I32(1), afc_tile(failed, AFC_DIMS(2))));
  assert_fails(afc_bitwise_invert(F32(1)), DTYPE, "afc_bitwise_invert");
  assert_fails(afc_eval(later), SHAPE, "afc_reshape: cannot reshape (3,) into (2, 2)");
  assert_counter(LAUNCHES, 0);
}

TEST(an_old_failure_keeps_its_status_and_takes_no_other_message) {
  afc_array a = I32(1), old = RESHAPE(a, 2);
  for (int position = 1; position < 1000; position++) {
    if (position == 256)
      assert_fails(old, SHAPE, "afc_reshape");
    assert_fails(afc_index(a, position, 0), ARGUMENT, "afc_index");
  }
  assert_fails(old, SHAPE, "failed earlier");
  assert_counter(HANDLES, 1);
}

static void *fail_in_another_way(void *first_message) {
  snprintf(first_message, KIB, "%s", afc_last_error());
  return afc_open("abacus");
}

TEST(each_thread_has_its_own_last_error) {
  assert_fails(afc_index(I32(1), 5, 0), ARGUMENT, "afc_index");
  char *first_message = temporary(KIB);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, fail_in_another_way, first_message), 0);
  pthread_join(thread, NULL);
  assert_null(strstr(first_message, "afc_index"));
  assert_contains(afc_last_error(), "afc_index");
}

/* ---- Contexts ---- */

TEST(the_version_has_three_numbers) { assert_int_equal(count_of_text(afc_version(), "."), 2); }

TEST(the_context_is_on_the_device_that_was_asked_for) {
  const char *asked = getenv("AFC_DEVICE");
  assert_contains(afc_device(context), asked ? asked : "c");
  assert_true(!on_gpu() || strncmp(afc_device(context), "cuda:", 5) == 0);
  assert_true(strlen(afc_description(context)) > 0);
  open_context(format_text("%s", afc_device(context)));
}

TEST(an_argument_overrides_the_device_variable) {
  set_variable("AFC_DEVICE", "cuda:99");
  assert_null(afc_open(NULL));
  open_context("cpu");
  assert_string_equal(afc_device(context), "cpu");
}

TEST(unknown_and_missing_devices_are_refused) {
  const char *names[] = {
      "gpu", "CPU", "cpu:0", "cuda:", "cuda:-1", "cuda:1x", "cuda:99", "cuda:99999999999999999999"};
  FOR_EACH (name, names) {
    describe_case(*name);
    assert_null(afc_open(*name));
    assert_contains(afc_last_error(), "afc_open: ");
  }
}

TEST(a_copy_moves_between_contexts_and_outlives_its_source) {
  afc_context *other = afc_open("cpu");
  afc_array there = afc_copy(other, plus(I32(1, 2, 3), 1));
  assert_ptr_equal(afc_context_of(there), other);
  afc_array back = afc_copy(context, there);
  afc_close(other);
  assert_ptr_equal(afc_context_of(back), context);
  assert_i32(back, 2, 3, 4);
}

/* ---- Options ---- */

static const struct {
  afc_option option;
  const char *variable;
  int64_t good, bad;
} options[] = {
    {AFC_OPTION_INDEX_BITS, "AFC_INDEX_BITS", 64, 16},
    {AFC_OPTION_PLAIN_DIVISION, "AFC_PLAIN_DIVISION", 1, 2},
    {AFC_OPTION_SCALAR_ACCESS, "AFC_SCALAR_ACCESS", 1, -1},
    {AFC_OPTION_FAST_MATH, "AFC_FAST_MATH", 1, 2},
    {AFC_OPTION_THREADS, "AFC_THREADS", 3, -1},
    {AFC_OPTION_MEMORY_LIMIT, "AFC_MEMORY_LIMIT", 1LL << 40, -1},
};

TEST(options_keep_good_values_and_refuse_bad_ones) {
  FOR_EACH (row, options) {
    describe_case(row->variable);
    assert_ok(afc_set_option(context, row->option, row->good));
    assert_fails(afc_set_option(context, row->option, row->bad), ARGUMENT, "afc_set_option");
    assert_int_equal(afc_get_option(context, row->option), row->good);
  }
}

TEST(variables_set_the_defaults_and_empty_means_unset) {
  FOR_EACH (row, options) {
    describe_case(row->variable);
    set_variable(row->variable, format_text("%lld", (long long)row->good));
    open_context(NULL);
    assert_int_equal(afc_get_option(context, row->option), row->good);
    set_variable(row->variable, "");
    open_context(NULL);
    assert_int_equal(afc_get_option(context, row->option), 0);
  }
}

static void assert_variable_refuses(const char *name, const char *value) {
  describe_case(format_text("%s=%s", name, value));
  set_variable(name, value);
  assert_null(afc_open(NULL));
  assert_contains(afc_last_error(), name);
  set_variable(name, NULL);
}

TEST(a_bad_variable_is_named) {
  const char *bad_numbers[] = {"yes", "1x", "1.5", "-1", "99999999999999999999"};
  FOR_EACH (row, options)
    assert_variable_refuses(row->variable, format_text("%lld", (long long)row->bad));
  FOR_EACH (value, bad_numbers) {
    assert_variable_refuses("AFC_MEMORY_LIMIT", *value);
    assert_variable_refuses("AFC_CACHE_BYTES", *value);
  }
  assert_variable_refuses("AFC_LOG", "everything");
  assert_variable_refuses("AFC_DEVICE", "abacus");
}

TEST(the_index_width_is_the_narrowest_unless_forced) {
  const int widths[][2] = {{0, 32}, {64, 64}, {32, 32}};
  FOR_EACH (width, widths) {
    set_option(INDEX_BITS, (*width)[0]);
    assert_i32(plus(I32(1, 2, 3), 1), 2, 3, 4);
    assert_counter(INDEX_BITS, (*width)[1]);
  }
}

TEST(division_and_access_options_change_the_kernel_but_not_the_result) {
  afc_array a = samples(AFC_F32, 1, AFC_DIMS(7, 13, 17)), b = samples(AFC_F32, 2, AFC_DIMS(13, 1));
  const char *previous = "";
  for (int form = 0; form < 4; form++) {
    set_option(PLAIN_DIVISION, form & 1);
    set_option(SCALAR_ACCESS, form >> 1);
    afc_array sum = afc_add(a, b);
    const char *kernel = explanation(sum, NULL);
    assert_string_not_equal(kernel, previous);
    previous = kernel;
    assert_each(sum, sample(1, i) + sample(2, i / 17 % 13));
  }
}

/* ---- Counters and the pool ---- */

TEST(a_new_context_has_counted_nothing) {
  for (afc_counter which = AFC_COUNTER_LAUNCHES; which <= AFC_COUNTER_HANDLES; which++)
    assert_int_equal(afc_get_counter(context, which), 0);
}

TEST(recording_costs_nothing_and_evaluating_twice_costs_nothing_more) {
  afc_array x = I32(1, 2, 3), y = plus(x, 1);
  assert_counter(LAUNCHES, 0);
  assert_counter(BYTES_IN_USE, 12);
  assert_fused(y);
  assert_int_equal(cost_of(y, x).launches, 0);
  assert_counter(BYTES_IN_USE, 24);
}

TEST(contexts_share_compiled_kernels) {
  forget_disk_cache();
  assert_int_equal(cost_of(afc_bitwise_xor(I32(1, 2), I32(3, 3))).compiles, 1);
  open_context(NULL);
  assert_int_equal(cost_of(afc_bitwise_xor(I32(4, 5), I32(6, 7))).compiles, 0);
}

TEST(the_pool_reuses_memory_until_it_is_trimmed) {
  assert_ok(afc_release(samples(AFC_U8, 1, AFC_DIMS(100000))));
  int64_t reserved = counter(BYTES_RESERVED);
  assert_between(reserved, 100000, 125000);
  assert_counter(BYTES_IN_USE, 0);
  assert_ok(afc_release(samples(AFC_U8, 1, AFC_DIMS(99999))));
  assert_counter(BYTES_RESERVED, reserved);
  assert_counter(BYTES_PEAK, 100000);
  assert_ok(afc_trim(context));
  assert_counter(BYTES_RESERVED, 0);
  assert_counter(BYTES_PEAK, 0);
}

TEST(the_memory_limit_refuses_and_the_same_array_works_later) {
  set_option(MEMORY_LIMIT, MIB);
  afc_array ballast = samples(AFC_U8, 1, AFC_DIMS(600 * KIB));
  afc_array wanted = afc_ones(context, AFC_U8, AFC_DIMS(800 * KIB));
  assert_fails(afc_eval(wanted), MEMORY, "memory limit");
  assert_each(ballast, sample(1, i));
  assert_ok(afc_release(ballast)); /* the pool must give this block up to make room */
  assert_each(wanted, 1);
  assert_between(counter(BYTES_RESERVED), 800 * KIB, MIB);
}

/* ---- The timer ---- */

TEST(the_timer_stops_only_after_a_start) {
  double seconds = -1;
  assert_fails(afc_timer_stop(context, &seconds), ARGUMENT, "afc_timer_start");
  assert_ok(afc_timer_start(context));
  assert_ok(afc_eval(plus(I32(1, 2, 3), 1)));
  assert_ok(afc_timer_stop(context, &seconds));
  assert_true(seconds > 0 && isfinite(seconds));
}
