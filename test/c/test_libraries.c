/* Products, transforms and factorizations: inputs that break other libraries, and what they cost.
 */
#include "support/expressions.h"

#include <sys/wait.h>
#include <unistd.h>

#define F64(...) ARRAY(AFC_F64, __VA_ARGS__)
#define ALL AFC_ALL_AXES

/* The stand-in has no cuSOLVER. */
#define require_factorizations() \
  do {                           \
    if (on_standin())            \
      skip();                    \
  } while (0)

static afc_array pairs(afc_array z) { return afc_stack(AFC_ARRAYS(afc_real(z), afc_imag(z)), -1); }

static afc_array matrix(int seed, int64_t rows, int64_t columns) {
  return samples(AFC_F32, seed, AFC_DIMS(rows, columns));
}

static afc_array by_sums(afc_array a, afc_array b) { return contract(afc_sum, afc_multiply, a, b); }

static void assert_same(afc_array a, afc_array b) {
  const long double *expected = values_of(b);
  assert_each(a, expected[i]);
}

/* ---- Products ---- */

TEST_AT_BOTH_WIDTHS(tf32_is_used_only_with_fast_math) {
  afc_array a = afc_full(context, afc_float(1 + 0x1p-20), AFC_F32, AFC_DIMS(256, 256));
  afc_array eye = afc_eye(context, 256, 256, AFC_F32);
  assert_each(afc_matmul(a, eye), 1 + 0x1p-20);
  set_option(FAST_MATH, 1);
  assert_each_near(afc_matmul(a, eye), 0x1p-19, 1);
}

TEST(halves_add_in_f32) {
  afc_array a = evaluated(afc_ones(context, AFC_BF16, AFC_DIMS(40, 4096)));
  assert_each(afc_matmul(a, afc_matrix_transpose(a)), 4096);
}

TEST_AT_BOTH_WIDTHS(a_product_of_no_depth_writes_zeros) {
  afc_array window = guarded(afc_full(context, afc_float(NAN), AFC_F64, AFC_DIMS(2, 3)));
  assert_ok(afc_eval_into(window, afc_matmul(afc_ones(context, AFC_F64, AFC_DIMS(2, 0)),
                                             afc_ones(context, AFC_F64, AFC_DIMS(0, 3)))));
  assert_each(window, 0);
}

TEST_AT_BOTH_WIDTHS(strides_that_blas_refuses_give_the_right_product) {
  afc_array windows = afc_sliding_window_view(F64(0, 1, 4, 9, 16, 25), AFC_DIMS(3), AFC_DIMS(0));
  assert_array(afc_matmul(windows, RESHAPE(F64(1, 1, -2, 1, 1, 1), 3, 2)), AFC_F64, 2, 5, 2, 14, 2,
               29, 2, 50);
  afc_array line = samples(AFC_F32, 1, AFC_DIMS(79)), b = matrix(2, 40, 36);
  const afc_array lefts[] = {afc_sliding_window_view(line, AFC_DIMS(40), AFC_DIMS(0)),
                             afc_broadcast_to(SLICE(line, {0, 40, 1}), AFC_DIMS(40, 40)),
                             afc_flip(matrix(3, 40, 40), ALL)};
  FOR_EACH (a, lefts) {
    if (a != lefts) /* windows make it a convolution */
      assert_contains(explanation(afc_matmul(*a, b), NULL), "BLAS product call");
    assert_same(afc_matmul(*a, b), by_sums(*a, b));
  }
}

TEST(transposed_and_sliced_operands_are_not_copied) {
  afc_array a = SLICE(afc_matrix_transpose(matrix(1, 50, 60)), {3, 43, 1}, {1, 41, 1});
  afc_array b = SLICE(guarded(matrix(2, 80, 64)), {0, 80, 2}, {7, 50, 1});
  afc_array product = afc_matmul(a, b);
  assert_int_equal(cost_of(product).launches, 1);
  assert_same(product, by_sums(a, b));
}

TEST(a_product_and_the_work_on_its_result_are_two_launches) {
  afc_array x = matrix(1, 64, 40), w = matrix(2, 40, 48), bias = matrix(3, 1, 48);
  assert_int_equal(cost_of(afc_tanh(afc_add(afc_matmul(x, w), bias))).launches, 2);
}

TEST(a_library_writes_straight_into_a_dense_window) {
  afc_array a = matrix(1, 40, 40), window = guarded(a);
  cost start = start_cost();
  assert_ok(afc_eval_into(window, afc_matmul(a, a)));
  assert_int_equal(cost_since(start).launches, 1);
  assert_same(window, by_sums(a, a));
}

TEST(a_product_may_replace_its_own_operand) {
  afc_array a = matrix(1, 40, 40), window = guarded(a);
  assert_ok(afc_eval_into(window, afc_matmul(window, window)));
  assert_same(window, by_sums(a, a));
}

TEST(widened_weights_and_tiny_matrices_fuse) {
  afc_array weights = samples(AFC_I8, 1, AFC_DIMS(64, 512));
  assert_null(strstr(explanation(afc_matmul(matrix(2, 4, 64), weights), NULL), " call"));
  if (on_gpu())
    assert_schedule(afc_matmul(matrix(1, 8, 256), matrix(2, 256, 256)), "thin");
  afc_array tiny = samples(AFC_F32, 1, AFC_DIMS(1000, 3, 3));
  assert_fused(afc_sqrt(afc_matmul(tiny, tiny)));
}

TEST(a_repeated_call_makes_no_plan_and_no_allocation) {
  afc_array a = matrix(1, 32, 32);
  int64_t plans = 0, reserved = 0;
  FOR_PASSES (i, 5) {
    assert_ok(afc_eval(afc_irfft(afc_rfft(afc_matmul(a, a), ALL), ALL, 32)));
    plans = i ? plans : counter(PLANS);
    reserved = i ? reserved : counter(BYTES_RESERVED);
  }
  assert_counter(PLANS, plans);
  assert_counter(BYTES_RESERVED, reserved);
}

/* ---- Complex numbers and transforms ---- */

TEST_AT_BOTH_WIDTHS(complex_functions_do_not_overflow_on_their_way) {
  afc_array z = afc_complex(F32(6e25F), F32(8e25F));
  assert_each_near(pairs(afc_divide(z, afc_imaginary(2e25))), 1e-6, i ? -3 : 4);
  assert_each_near(afc_abs(z), 1e-6, 1e26);
  assert_array(pairs(afc_sqrt(afc_complex(F64(-4), F64(-0.)))), AFC_F64, 0, -2);
}

TEST_AT_BOTH_WIDTHS(a_real_result_leaves_its_input_whole) {
  afc_array z = evaluated(afc_complex(F64(10, -2, -2), F64(0, 2, 0)));
  FOR_PASSES (pass_number, 2)
    assert_each_near(afc_irfft(z, ALL, 4), 1e-15, i + 1);
}

TEST_AT_BOTH_WIDTHS(a_misaligned_real_input_is_transformed) {
  const double expected[] = {10, 0, -2, 2, -2, 0};
  const afc_array inputs[] = {F32(0, 1, 2, 3, 4), guarded(F32(0, 1, 2, 3, 4))};
  FOR_EACH (x, inputs)
    assert_each_near(pairs(afc_rfft(SLICE(*x, {1, AFC_OMIT, 1}), ALL)), 1e-6, expected[i]);
}

TEST(a_transform_takes_the_buffer_of_its_pending_input) {
  afc_array z = evaluated(afc_astype(matrix(1, 512, 32), AFC_C64));
  afc_array y = afc_ifft(afc_square(z), AFC_DIMS(1));
  cost spent = cost_of(y);
  assert_int_equal(spent.launches, 2);
  assert_between(spent.bytes, bytes_of(y), bytes_of(y) * 5 / 4);
}

/* More than the stand-in lets live at once. */
TEST(a_loop_over_lengths_keeps_a_bounded_number_of_plans) {
  afc_array ones = evaluated(afc_ones(context, AFC_C64, AFC_DIMS(400)));
  FOR_PASSES (n, on_gpu() && !on_standin() ? 40 : 300)
    assert_each_near(afc_real(afc_index(afc_fft(SLICE(ones, {0, n + 2, 1}), ALL), 0, 0)), 1e-5,
                     n + 2);
}

/* ---- Factorizations ---- */

TEST_AT_BOTH_WIDTHS(matrices_that_do_not_suit_are_refused) {
  require_factorizations();
  assert_fails(afc_cholesky(RESHAPE(F64(4, 6, 6, 1), 2, 2)), VALUE, "not positive definite");
  assert_fails(afc_solve(RESHAPE(F64(2, 6, 1, 3), 2, 2), F64(1, 1)), VALUE, "singular");
  afc_svd_factors failed = afc_svd(RESHAPE(F64(1, INFINITY, 1, 3), 2, 2));
  assert_fails(failed.u, VALUE, "not finite");
  assert_fails(failed.s, VALUE, "not finite");
  assert_fails(failed.vh, VALUE, "not finite");
}

TEST_AT_BOTH_WIDTHS(a_wide_matrix_has_reduced_factors) {
  require_factorizations();
  afc_svd_factors f = afc_svd(RESHAPE(F64(0, 3, 0, 0, 0, -4), 2, 3));
  assert_each_near(f.s, 1e-15, 4 - i);
  assert_shape(f.u, 2, 2);
  assert_shape(f.vh, 2, 3);
}

TEST(a_factorization_works_in_the_buffer_of_its_one_copy) {
  require_factorizations();
  afc_array a = evaluated(times(afc_eye(context, 1000, 1000, AFC_F64), 4));
  assert_each(afc_solve(a, afc_ones(context, AFC_F64, AFC_DIMS(1000))), 0.25);
  assert_between(afc_get_counter(context, AFC_COUNTER_BYTES_PEAK), 16000000, 23000000);
}

TEST(a_factorization_reports_a_bad_index_behind_its_matrix) {
  require_factorizations();
  afc_array rows = afc_take(afc_eye(context, 2, 2, AFC_F64), I32(1, 7), 0, AFC_BORDER_ERROR);
  assert_fails(afc_cholesky(rows), INDEX, "index 7");
}

TEST(a_workspace_past_32_bits_is_refused_at_once) {
  assert_fails(afc_eigh(afc_eye(context, 33000, 33000, AFC_F32)).values, LIMIT, "(33000, 33000)");
  assert_counter(BYTES_PEAK, 0);
}

TEST(a_batch_of_tiny_inverses_needs_no_library) {
  afc_array a = afc_add(samples(AFC_F64, 1, AFC_DIMS(1000, 4, 4)),
                        times(afc_eye(context, 4, 4, AFC_F64), 600));
  cost start = start_cost();
  afc_array inverses = afc_inv(a);
  assert_between(cost_since(start).launches, 2, 3);
  assert_each_near(afc_matmul(a, inverses), 1e-14, i % 16 % 5 == 0);
}

static void assert_solves(void) {
  afc_array a = times(afc_eye(context, 300, 300, AFC_F64), 4);
  assert_each(afc_solve(a, afc_ones(context, AFC_F64, AFC_DIMS(300))), 0.25);
  assert_each(afc_matmul(a, a), i % 301 ? 0 : 16);
}

TEST(a_solve_works_on_both_sides_of_a_fork) {
  open_context("cpu");
  set_option(THREADS, 4);
  assert_solves();
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    setenv("CMOCKA_TEST_ABORT", "1", true);
    alarm(120);
    assert_solves();
    _exit(0);
  }
  assert_solves();
  int status = -1;
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
}
