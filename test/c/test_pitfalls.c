/* Small inputs of the kinds that break fusing array libraries, each at both index widths. */
#include "support/expressions.h"

#define ONES(...) afc_ones(context, AFC_F32, AFC_DIMS(__VA_ARGS__))

/* ---- Views ---- */

TEST_AT_BOTH_WIDTHS(a_pending_node_serves_two_views) {
  afc_array v = afc_subtract(times(count_to(3, AFC_I64), 2), afc_int(1));
  afc_array rows = afc_tile(afc_expand_dims(v, 0), AFC_DIMS(3, 1));
  afc_array columns = afc_tile(afc_expand_dims(v, 1), AFC_DIMS(1, 3));
  assert_i64(afc_add(times(rows, 10), columns), -11, 9, 29, -9, 11, 31, -7, 13, 33);
}

TEST_AT_BOTH_WIDTHS(reshapes_chain_and_are_shared) {
  afc_array r = RESHAPE(RESHAPE(plus(count_to(6, AFC_I64), 1), 2, 3), 3, 2);
  afc_array result = afc_add(afc_multiply(r, r), r);
  assert_shape(result, 3, 2);
  assert_i64(result, 2, 6, 12, 20, 30, 42);
}

TEST_AT_BOTH_WIDTHS(a_strided_slice_is_reduced) {
  assert_i64(total(SLICE(RESHAPE(count_to(12, AFC_I64), 2, 6), AFC_WHOLE, {0, 2, 1})), 14);
}

TEST_AT_BOTH_WIDTHS(strides_may_be_negative) {
  assert_i32(plus(times(SLICE(I32(1, 2, 3, 4), {AFC_OMIT, AFC_OMIT, -1}), 3), 1), 13, 10, 7, 4);
}

TEST_AT_BOTH_WIDTHS(outputs_keep_their_own_shapes) {
  afc_array wide = plus(ONES(2, 3), 1), narrow = times(count_to(3, AFC_I64), 5);
  assert_ok(afc_eval_many(AFC_ARRAYS(wide, narrow)));
  assert_f32(wide, 2, 2, 2, 2, 2, 2);
  assert_i64(narrow, 0, 5, 10);
}

TEST_AT_BOTH_WIDTHS(misaligned_slices_follow_an_aligned_one) {
  afc_array x = samples(AFC_F32, 1, AFC_DIMS(1027));
  for (int k = 0; k < 4; k++)
    assert_each(plus(SLICE(x, {k, k + 1024, 1}), 1), sample(1, i + k) + 1);
}

TEST_AT_BOTH_WIDTHS(offsets_past_32_bits_are_right_or_refused) {
  afc_array wide = RESHAPE(count_to(1LL << 33, AFC_I64), 1 << 17, 1 << 16);
  afc_array corner = SLICE(wide, {-1, AFC_OMIT, 1}, {0, 2, 1});
  if (afc_get_option(context, AFC_OPTION_INDEX_BITS) == 32 && afc_eval(corner) == AFC_ERROR_LIMIT) {
    assert_contains(afc_last_error(), "32");
    set_option(INDEX_BITS, 0);
  }
  assert_i64(corner, 8589869056, 8589869057);
}

/* ---- Integers ---- */

TEST_AT_BOTH_WIDTHS(integer_division_never_traps) {
  assert_i32(afc_floor_divide(I32(INT32_MIN, 6), afc_int(-1)), INT32_MIN, -6);
  assert_i32(afc_remainder(I32(-3, 0, 3), afc_int(0)), 0, 0, 0);
}

TEST_AT_BOTH_WIDTHS(remainder_follows_the_divisor_and_fmod_the_dividend) {
  afc_array a = I32(-7, 7), b = I32(3, -3);
  afc_array floored = afc_remainder(a, b), truncated = afc_fmod(a, b);
  assert_fused(floored, truncated);
  assert_i32(floored, 2, -2);
  assert_i32(truncated, -1, 1);
}

TEST_AT_BOTH_WIDTHS(shifts_may_pass_the_width) {
  afc_array right = afc_bitwise_right_shift(I32(5, -5), afc_int(32));
  afc_array left = afc_bitwise_left_shift(I32(5, 5), I32(32, -1));
  assert_fused(right, left);
  assert_i32(right, 0, -1);
  assert_i32(left, 0, 0);
}

TEST_AT_BOTH_WIDTHS(integer_powers_are_exact) {
  assert_i64(afc_pow(ARRAY(AFC_I64, 3), afc_int(39)), 4052555153018976267);
}

TEST_AT_BOTH_WIDTHS(floats_saturate_to_integers) {
  assert_i32(afc_astype(F32(NAN, INFINITY, -INFINITY, -1.9), AFC_I32), 0, INT32_MAX, INT32_MIN, -1);
}

/* ---- Floats ---- */

TEST_AT_BOTH_WIDTHS(multiplying_by_zero_keeps_nan) {
  assert_f32(afc_add(afc_int(3), afc_multiply(F32(NAN, INFINITY, 2), afc_float(0))), NAN, NAN, 3);
}

TEST_AT_BOTH_WIDTHS(negative_zeros_add_up_to_positive_zero) {
  const int64_t lengths[] = {1, 2, 3, 40, 70000};
  FOR_EACH (n, lengths) {
    describe_case(format_text("%d elements", (int)*n));
    afc_array zeros = evaluated(afc_full(context, afc_float(-0.0), AFC_F32, AFC_DIMS(*n, 2)));
    assert_array(afc_signbit(afc_sum(zeros, AFC_DIMS(0), false)), AFC_BOOL, 0, 0);
    assert_array(afc_signbit(afc_mean(zeros, AFC_ALL_AXES, false)), AFC_BOOL, 0);
  }
}

TEST_AT_BOTH_WIDTHS(products_are_rounded_before_they_are_subtracted) {
  assert_f32(afc_subtract(afc_multiply(F32(4097), F32(4097)), afc_multiply(F32(4097), F32(4097))),
             0);
}

TEST(a_negated_difference_keeps_the_sign_of_its_zero) {
  for (afc_dtype dtype = AFC_F32; dtype <= AFC_F64; dtype++) {
    afc_array a = ARRAY(dtype, 1, 2), b = ARRAY(dtype, 1, 2), c = ARRAY(dtype, -1, -4);
    assert_each(afc_reciprocal(afc_negative(afc_subtract(a, b))), -INFINITY);
    assert_each(afc_reciprocal(afc_negative(afc_fma(a, b, c))), -INFINITY);
  }
}

TEST_AT_BOTH_WIDTHS(half_precision_rounds_after_each_op) {
  afc_array x = ARRAY(AFC_F16, 2048);
  assert_array(afc_subtract(plus(x, 1), x), AFC_F16, 0);
}

TEST_AT_BOTH_WIDTHS(literals_keep_every_digit) {
  afc_array product = afc_multiply(ARRAY(AFC_F64, 1), afc_float(1 + 0x1p-52));
  assert_array(afc_subtract(product, afc_int(1)), AFC_F64, 0x1p-52);
}

/* ---- Reductions ---- */

TEST_AT_BOTH_WIDTHS(the_first_nan_wins_a_reduction) {
  afc_array x = F32(2, NAN, 9, NAN);
  assert_i64(afc_argmax(x, AFC_ALL_AXES, false), 1);
  assert_f32(afc_max(x, AFC_ALL_AXES, false), NAN);
}

TEST_AT_BOTH_WIDTHS(a_start_value_never_wins_a_reduction) {
  afc_array lowest = afc_full(context, afc_float(-INFINITY), AFC_F64, AFC_DIMS(3));
  assert_i64(afc_argmax(lowest, AFC_ALL_AXES, false), 0);
  assert_f32(afc_max(F32(-4, -2, -8), AFC_ALL_AXES, false), -2);
}

TEST(nan_and_start_values_hold_in_a_long_reduction) {
  enum { LENGTH = 100003 };
  float *data = temporary(LENGTH * sizeof *data);
  for (int i = 0; i < LENGTH; i++)
    data[i] = -INFINITY;
  assert_i64(
      afc_argmax(afc_from_host(context, data, AFC_F32, AFC_DIMS(LENGTH)), AFC_ALL_AXES, false), 0);
  data[5] = 9;
  data[70001] = data[70002] = data[LENGTH - 1] = NAN;
  afc_array x = afc_from_host(context, data, AFC_F32, AFC_DIMS(LENGTH));
  assert_i64(afc_argmax(x, AFC_ALL_AXES, false), 70001);
  assert_f32(afc_max(x, AFC_ALL_AXES, false), NAN);
}

TEST_AT_BOTH_WIDTHS(millions_of_rows_fit_the_grid) {
  assert_each(afc_sum(ONES((1 << 21) + 1, 2), AFC_DIMS(1), false), 2);
}

TEST_AT_BOTH_WIDTHS(arrays_may_be_empty) {
  afc_array sum = afc_add(ONES(2, 1), ONES(0)), none = afc_zeros(context, AFC_F32, AFC_DIMS(0, 3));
  assert_shape(sum, 2, 0);
  assert_ok(afc_to_host(sum, NULL, 0));
  assert_counter(LAUNCHES, 0);
  assert_f32(afc_sum(none, AFC_DIMS(0), false), 0, 0, 0);
  assert_fails(afc_max(none, AFC_DIMS(0), false), SHAPE, "empty");
}

TEST_AT_BOTH_WIDTHS(arrays_may_have_no_dimensions) {
  afc_array s = afc_from_host(context, &(int64_t){7}, AFC_I64, AFC_NO_DIMS);
  check_shape(HERE, plus(s, 1), AFC_NO_DIMS);
  assert_i64(total(plus(s, 1)), 8);
  assert_i64(afc_argmax(s, AFC_ALL_AXES, false), 0);
}

TEST_AT_BOTH_WIDTHS(a_reduction_that_nothing_reads_leaves_no_loop) {
  afc_array x = samples(AFC_F32, 1, AFC_DIMS(6, 40)), patch = samples(AFC_F32, 2, AFC_DIMS(4, 40));
  afc_array patched = afc_with_slice(softmax(x), AFC_RANGES({0, 4, 1}), patch);
  afc_array sums = afc_sum(x, AFC_DIMS(1), false), sample_5 = F32(sample(2, 5));
  afc_array results[] = {SLICE(patched, {0, 3, 1}),
                         SLICE(afc_with_slice(sums, AFC_RANGES({0, 4, 1}), sample_5), {1, 3, 1}),
                         afc_take(afc_broadcast_to(sample_5, AFC_DIMS(40)),
                                  afc_argmax(x, AFC_DIMS(1), false), 0, AFC_BORDER_CLAMP)};
  FOR_EACH (result, results) {
    afc_array shifted = plus(*result, 1);
    assert_schedule(shifted, "elementwise");
    assert_each(shifted, 1 + sample(2, result == results ? i : 5));
  }
}

/* ---- The kernel cache ---- */

TEST_AT_BOTH_WIDTHS(the_cache_tells_wirings_apart) {
  afc_array x = I32(1), y = I32(6), z = I32(2);
  for (int last = 1; last >= 0; last--) {
    afc_array sums[] = {afc_add(x, y), afc_add(x, z)};
    assert_i32(afc_subtract(afc_multiply(sums[0], sums[1]), sums[last]), last ? 18 : 14);
  }
}

TEST_AT_BOTH_WIDTHS(new_values_compile_nothing) {
  forget_disk_cache();
  afc_array x = ARRAY(AFC_I16, 1, 2, 3), products[1000];
  for (int k = 0; k < 1000; k++)
    products[k] = evaluated(times(x, k));
  for (int k = 0; k < 1000; k++)
    assert_array(products[k], AFC_I16, k, 2 * k, 3 * k);
  assert_counter(COMPILES, 1);
}

TEST_AT_BOTH_WIDTHS(new_shapes_compile_little) {
  forget_disk_cache();
  afc_array sums[501];
  for (int n = 2; n <= 500; n++)
    sums[n] = evaluated(total(times(count_to(n, AFC_I64), 2)));
  for (int n = 2; n <= 500; n++)
    assert_i64(sums[n], n * (n - 1));
  assert_between(counter(COMPILES), 1, 12);
}
