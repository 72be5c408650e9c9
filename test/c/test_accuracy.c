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
