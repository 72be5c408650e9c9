/* Reductions stay accurate, and give the same bits on every run and with any number of threads. */
#include "support/expressions.h"

enum { COUNT = 3 << 17 };

static const afc_dims shapes[] = {{2, {1, COUNT}}, {2, {COUNT / 4, 4}}, {2, {96, 4096}}};

static afc_array stored_uniform(void) {
  return evaluated(afc_random_uniform(context, 1, AFC_F32, AFC_DIMS(COUNT)));
}

static long double plain_variance(const long double *values, int64_t count, int64_t stride) {
  long double sum = 0, squares = 0;
  for (int64_t k = 0; k < count; k++)
    sum += values[k * stride];
  for (int64_t k = 0; k < count; k++)
    squares += powl(values[k * stride] - sum / count, 2);
  return squares / (count - 1);
}

TEST(the_variance_of_values_far_from_zero_is_accurate) {
  afc_array x = evaluated(afc_add(times(stored_uniform(), 4), afc_float(1e6)));
  const long double *values = values_of(x);
  assert_each_near(afc_var(x, AFC_ALL_AXES, false, 1), 1e-6, plain_variance(values, COUNT, 1));
  assert_each_near(afc_std(RESHAPE(x, -1, 96), AFC_DIMS(0), false, 1), 1e-6,
                   sqrtl(plain_variance(values + i, COUNT / 96, 96)));
}

TEST(a_variance_that_overflows_is_infinite) {
  afc_array x = afc_multiply(plus(count_to(1000, AFC_F64), 1), afc_float(1e153));
  afc_array far_apart = afc_multiply(ARRAY(AFC_F64, 1, -1, 1), afc_float(1e308));
  assert_each(afc_std(x, AFC_ALL_AXES, false, 0), INFINITY);
  assert_each(afc_var(RESHAPE(x, -1, 40), AFC_DIMS(0), false, 0), INFINITY);
  assert_each(afc_var(afc_tile(x, AFC_DIMS(100)), AFC_ALL_AXES, false, 0), INFINITY);
  assert_each(afc_var(far_apart, AFC_ALL_AXES, false, 0), INFINITY);
  afc_array unbounded = RESHAPE(ARRAY(AFC_F64, 1, INFINITY, -INFINITY, 1, 1, NAN), 3, 2);
  assert_each(afc_var(unbounded, AFC_DIMS(1), false, 0), NAN);
}

/* Adding a constant one by one is the worst case: every rounding goes the same way. */
static void check_long_sum(afc_array sum, const char *schedule, int64_t count, double element) {
  describe_case(format_text("%s, %s", schedule, afc_dtype_name(afc_dtype_of(sum))));
  if (schedule[0] && !on_standin())
    assert_schedule(sum, schedule);
  double tolerance = afc_dtype_of(sum) == AFC_F32 ? 1e-6 : 2e-15;
  assert_each_near(sum, tolerance, (long double)count * element);
}

static afc_array tenths(afc_dtype dtype, afc_dims shape) {
  return evaluated(afc_full(context, afc_float(0.1), dtype, shape));
}

static const afc_dtype summed_dtypes[] = {AFC_F32, AFC_F64};

TEST_AT_BOTH_WIDTHS(long_sums_are_accurate_in_every_schedule) {
  int64_t n = on_standin() ? 1 << 14 : 1 << 22;
  FOR_EACH (dtype, summed_dtypes) {
    double tenth = *dtype == AFC_F32 ? 0.1F : 0.1;
    afc_array x = tenths(*dtype, AFC_DIMS(n / 32, 32)), row = tenths(*dtype, AFC_DIMS(1, 16384));
    check_long_sum(total(x), "rows split", n, tenth);
    check_long_sum(afc_sum(x, AFC_DIMS(0), false), "columns split", n / 32, tenth);
    afc_array sums = afc_sum(row, AFC_DIMS(1), true);
    check_long_sum(afc_maximum(row, sums), "resident", 16384, tenth);
    if (on_standin())
      continue;
    afc_array wide =
        afc_broadcast_to(SLICE(row, {0, 1, 1}, {0, 1024, 1}), AFC_DIMS(512, 2048, 1024));
    check_long_sum(afc_sum(wide, AFC_DIMS(1), false), "columns", 2048, tenth);
  }
}

TEST_AT_BOTH_WIDTHS(long_contractions_are_accurate) {
  const struct {
    int64_t depth, side;
    const char *schedule;
  } cases[] = {{1 << 20, 32, "contraction split"},
               {4099, 70, "contraction split"},
               {1000, 2048, "contraction"},
               {64, 32, "contraction"}};
  FOR_EACH (dtype, summed_dtypes)
    FOR_EACH (c, cases) {
      if (on_standin() && c->depth * c->side > 300000)
        continue;
      afc_array x = tenths(*dtype, AFC_DIMS(c->depth, c->side));
      afc_array products = afc_multiply(afc_expand_dims(x, 2), afc_expand_dims(x, 1));
      check_long_sum(afc_sum(products, AFC_DIMS(0), false), c->schedule, c->depth,
                     *dtype == AFC_F32 ? 0.1F * 0.1F : 0.1 * 0.1);
    }
}

TEST(a_long_variance_in_f64_is_accurate) {
  int64_t n = on_standin() ? 1 << 14 : 1 << 22;
  afc_array x = evaluated(afc_tile(ARRAY(AFC_F64, 0.0, 2.2), AFC_DIMS(n)));
  assert_each_near(variance(x, AFC_ALL_AXES, false), 4e-15, 1.1 * 1.1);
  assert_each_near(variance(RESHAPE(afc_repeat(x, 8, 0), -1, 8), AFC_DIMS(0), false), 4e-15,
                   1.1 * 1.1);
}

TEST(half_precision_sums_accumulate_wider) {
  assert_array(total(afc_ones(context, AFC_BF16, AFC_DIMS(8192))), AFC_BF16, 8192);
  assert_array(afc_mean(afc_ones(context, AFC_F16, AFC_DIMS(70000)), AFC_ALL_AXES, false), AFC_F16,
               1);
}

TEST(sums_have_the_same_bits_whatever_the_threads) {
  /* Thirds in f64, so that any change in the order of additions shows. */
  afc_array x = evaluated(afc_divide(afc_astype(stored_uniform(), AFC_F64), afc_int(3)));
  const int thread_counts[] = {1, 2, 3, 7, 16};
  FOR_EACH (shape, shapes) {
    afc_array matrix = afc_reshape(x, *shape);
    afc_dims long_axis = AFC_DIMS(shape->at[1] > shape->at[0]);
    const long double *first = values_of(afc_sum(matrix, long_axis, false));
    FOR_EACH (threads, thread_counts) {
      set_option(THREADS, *threads);
      assert_each(afc_sum(matrix, long_axis, false), first[i]);
    }
  }
}

TEST(a_math_function_gives_equal_inputs_equal_results) {
  afc_array period = evaluated(afc_random_uniform(context, 2, AFC_F32, AFC_DIMS(7)));
  const long double *first = values_of(afc_tanh(period));
  afc_array repeated = evaluated(afc_tile(period, AFC_DIMS(10001)));
  assert_each(afc_tanh(repeated), first[i % 7]);
  set_option(SCALAR_ACCESS, 1);
  assert_each(afc_tanh(repeated), first[i % 7]);
}
