/* Arrays and counts past 32 bits, and sums long enough to lose accuracy. These need 5 GiB. */
#include "support/expressions.h"

/* Evaluates `a`. Where 32-bit indices were forced and cannot hold, lets the library choose. */
static afc_array evaluated_unless_refused(afc_array a) {
  if (afc_get_option(context, AFC_OPTION_INDEX_BITS) == 32 && afc_eval(a) == AFC_ERROR_LIMIT) {
    assert_counter(LAUNCHES, 0);
    set_option(INDEX_BITS, 0);
  }
  return evaluated(a);
}

TEST_AT_BOTH_WIDTHS(counters_pass_32_bits) {
  afc_array ones = afc_broadcast_to(ARRAY(AFC_U8, 1), AFC_DIMS((1LL << 31) + 5));
  assert_array(evaluated_unless_refused(total(ones)), AFC_U64, 2147483653);
}

TEST_AT_BOTH_WIDTHS(stores_pass_32_bits) {
  afc_array rows = plus(afc_broadcast_to(ARRAY(AFC_I8, 1, 2, 3), AFC_DIMS(1 << 30, 3)), 1);
  assert_array(afc_index(evaluated_unless_refused(rows), -1, 0), AFC_I8, 2, 3, 4);
}

/* The sums would take 16 GiB, so only their comparison with 2^31 + 9 is stored. */
TEST_AT_BOTH_WIDTHS(scans_pass_32_bits) {
  afc_array ones = afc_broadcast_to(ARRAY(AFC_U8, 1), AFC_DIMS((1LL << 31) + 9));
  afc_array is_all = evaluated_unless_refused(afc_equal(cumsum(ones, 0), afc_int(2147483657)));
  assert_array(SLICE(is_all, {-3, AFC_OMIT, 1}), AFC_BOOL, 0, 0, 1);
}

TEST(masks_pass_32_bits) {
  afc_array mask = afc_pad(ARRAY(AFC_BOOL, 1), AFC_DIMS(6), AFC_DIMS((1LL << 31) + 1), afc_int(0));
  mask = evaluated(afc_with_slice(mask, AFC_RANGES({-1, AFC_OMIT, 1}), ARRAY(AFC_BOOL, 1)));
  set_option(INDEX_BITS, 32);
  assert_fails(afc_flatnonzero(mask), LIMIT, "32");
  set_option(INDEX_BITS, 0);
  assert_i64(afc_flatnonzero(mask), 6, 2147483655);
}

TEST(an_array_of_more_than_2_to_the_32_elements_is_right) {
  enum { ROWS = 65539, COLUMNS = 65537, MARKED_ROW = ROWS - 2, MARKED_COLUMN = 12345 };
  uint8_t *down = temporary(ROWS), *across = temporary(COLUMNS);
  int64_t sum = 0;
  for (int i = 0; i < ROWS; i++)
    sum += (down[i] = i == MARKED_ROW ? 128 : (uint8_t)sample(1, i)) * (int64_t)COLUMNS;
  for (int j = 0; j < COLUMNS; j++)
    sum += (across[j] = j == MARKED_COLUMN ? 127 : (uint8_t)sample(2, j) / 2) * (int64_t)ROWS;
  afc_array table = afc_add(afc_from_host(context, down, AFC_U8, AFC_DIMS(ROWS, 1)),
                            afc_from_host(context, across, AFC_U8, AFC_DIMS(COLUMNS)));

  set_option(INDEX_BITS, 32);
  assert_fails(afc_eval(table), LIMIT, "32");
  set_option(INDEX_BITS, 0);
  assert_fused(table);
  assert_counter(INDEX_BITS, 64);

  assert_each(afc_index(table, -1, 0), down[ROWS - 1] + across[i]);
  assert_each(afc_index(table, -1, 1), down[i] + across[COLUMNS - 1]);
  assert_array(total(table), AFC_U64, sum);
  assert_i64(afc_argmax(table, AFC_ALL_AXES, false), (int64_t)MARKED_ROW * COLUMNS + MARKED_COLUMN);
}

TEST(a_coordinate_along_one_of_two_axes_passes_32_bits) {
  afc_array ramp = afc_arange(context, 0, 0x1p32 + 3, 1, AFC_I64);
  afc_array rows = afc_add(ramp, RESHAPE(ARRAY(AFC_I64, 0, 10), 2, 1));
  assert_array(afc_max(rows, AFC_DIMS(1), false), AFC_I64, 4294967298, 4294967308);
}

TEST_AT_BOTH_WIDTHS(sums_do_not_stall) {
  afc_array ones = afc_ones(context, AFC_F32, AFC_DIMS(1 << 25, 2));
  assert_f32(afc_sum(ones, AFC_DIMS(0), false), 33554432, 33554432);
}

TEST(a_sum_of_2_to_the_28_floats_is_accurate_along_any_axis) {
  enum { PERIOD = 1 << 16, COUNT = 1 << 28 };
  afc_array period = evaluated(afc_random_uniform(context, 1, AFC_F32, AFC_DIMS(PERIOD)));
  const long double *values = values_of(period);
  long double exact = 0; /* each value is a multiple of 2^-24 */
  for (int i = 0; i < PERIOD; i++)
    exact += values[i] * COUNT / PERIOD;
  afc_array line = evaluated(afc_tile(period, AFC_DIMS(COUNT / PERIOD))), scales = F32(1, 2);
  afc_array rows = afc_multiply(line, RESHAPE(scales, 2, 1));
  afc_array columns = afc_multiply(RESHAPE(line, -1, 1), scales);
  assert_each_near(total(line), 1e-6, exact);
  assert_each_near(afc_sum(rows, AFC_DIMS(1), false), 1e-6, (i + 1) * exact);
  assert_each_near(afc_sum(columns, AFC_DIMS(0), false), 1e-6, (i + 1) * exact);
}

/* f64 has digits enough that rounding its quotient or root to f32 gives the correctly rounded one.
 */
static void assert_rounded_from_f64(afc_array single, afc_array twice) {
  assert_array(total(afc_not_equal(single, afc_astype(twice, AFC_F32))), AFC_I64, 0);
}

/* Powers of two on both sides of where a GPU leaves its short sequences for these two ops. */
static afc_array scales(void) {
  static const float powers[] = {0x1p-149F, 0x1p-125F, 0x1p-101F, 0x1p-81F, 0x1p-41F,
                                 1,         0x1p39F,   0x1p79F,   0x1p125F};
  return afc_from_host(context, powers, AFC_F32, AFC_DIMS(9, 1));
}

TEST(square_roots_of_every_significand_are_correctly_rounded) {
  afc_array one_to_two = afc_arange(context, 1, 2, 0x1p-23, AFC_F32);
  afc_array one_to_four = afc_concat(AFC_ARRAYS(one_to_two, times(one_to_two, 2)), 0);
  afc_array x = afc_multiply(scales(), evaluated(one_to_four));
  assert_rounded_from_f64(afc_sqrt(x), afc_sqrt(afc_astype(x, AFC_F64)));
}

TEST(quotients_are_correctly_rounded) {
  afc_array a = afc_random_uniform(context, 1, AFC_F32, AFC_DIMS(1 << 23));
  afc_array b = afc_arange(context, 1, 2, 0x1p-23, AFC_F32);
  a = afc_expand_dims(afc_multiply(scales(), evaluated(plus(times(a, 3), 1))), 0);
  b = afc_expand_dims(afc_multiply(scales(), evaluated(b)), 1);
  assert_rounded_from_f64(afc_divide(a, b), afc_divide(afc_astype(a, AFC_F64), b));
}

/* A GPU has afc's own erf. It is odd, and a multiple of x below this range and 1 above. */
TEST(erf_of_every_number_from_2_to_the_minus_14_up_to_8_is_within_4_ulp) {
  afc_array binades = afc_exp2(afc_arange(context, -14, 3, 1, AFC_F64));
  afc_array x = afc_multiply(afc_astype(RESHAPE(binades, -1, 1), AFC_F32),
                             afc_arange(context, 1, 2, 0x1p-23, AFC_F32));
  afc_array exact = afc_astype(afc_erf(afc_astype(x, AFC_F64)), AFC_F32);
  afc_array ulp = afc_subtract(afc_nextafter(exact, afc_float(2)), exact);
  afc_array error = afc_divide(afc_abs(afc_subtract(afc_erf(x), exact)), ulp);
  assert_true(values_of(afc_max(error, AFC_ALL_AXES, false))[0] <= 4);
}

TEST(a_dot_product_passes_32_bits) {
  afc_array x = afc_pad(F32(2), AFC_DIMS(6), AFC_DIMS((1LL << 31) + 1), afc_int(0));
  x = afc_with_slice(x, AFC_RANGES({-1, AFC_OMIT, 1}), F32(3));
  assert_f32(afc_matmul(x, x), 13);
}
