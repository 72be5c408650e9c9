/* Counts launches and bytes: views and reductions fuse, outputs share kernels, and a result may
 * take the place of a dead input. */
#include "support/expressions.h"

/* An elementwise op on the view is one launch, which gives these values. */
#define assert_view(view, ...)         \
  do {                                 \
    afc_array result = times(view, 1); \
    assert_fused(result);              \
    assert_i32(result, __VA_ARGS__);   \
  } while (0)

/* 1 2 3
 * 4 5 6 */
static afc_array matrix(void) {
  return afc_from_host(context, (int32_t[]){1, 2, 3, 4, 5, 6}, AFC_I32, AFC_DIMS(2, 3));
}

TEST(views_that_repeat_fuse) {
  afc_array m = matrix();
  assert_view(afc_broadcast_to(m, AFC_DIMS(2, 2, 3)), 1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6);
  assert_view(afc_tile(m, AFC_DIMS(2)), 1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6);
  assert_view(afc_repeat(m, 2, 1), 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6);
}

TEST(views_that_reorder_fuse) {
  afc_array m = matrix();
  assert_view(RESHAPE(m, 3, -1), 1, 2, 3, 4, 5, 6);
  assert_view(afc_squeeze(afc_expand_dims(m, 1), AFC_DIMS(1)), 1, 2, 3, 4, 5, 6);
  assert_view(afc_permute_dims(m, AFC_DIMS(1, 0)), 1, 4, 2, 5, 3, 6);
  assert_view(afc_matrix_transpose(m), 1, 4, 2, 5, 3, 6);
  assert_view(afc_flip(m, AFC_DIMS(1)), 3, 2, 1, 6, 5, 4);
  assert_view(afc_roll(m, 1, 1), 3, 1, 2, 6, 4, 5);
}

TEST(views_that_select_fuse) {
  afc_array m = matrix();
  assert_view(SLICE(m, AFC_WHOLE, {AFC_OMIT, AFC_OMIT, -2}), 3, 1, 6, 4);
  assert_view(afc_index(m, -1, 1), 3, 6);
  assert_view(afc_take(m, I32(-1, 4), 1, AFC_BORDER_WRAP), 3, 2, 6, 5);
}

TEST(views_that_combine_fuse) {
  afc_array m = matrix(), row = afc_index(m, 0, 0);
  afc_dims before = AFC_DIMS(0, 2), after = AFC_DIMS(0, 0);
  assert_view(afc_with_slice(m, AFC_RANGES(AFC_WHOLE, {1, 2, 1}), afc_int(0)), 1, 0, 3, 4, 0, 6);
  assert_view(afc_concat(AFC_ARRAYS(m, m), 1), 1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6);
  assert_view(afc_stack(AFC_ARRAYS(row, I32(7, 8, 9)), 1), 1, 7, 2, 8, 3, 9);
  assert_view(afc_pad(m, before, after, afc_int(9)), 9, 9, 1, 2, 3, 9, 9, 4, 5, 6);
  assert_view(afc_pad_border(m, before, after, AFC_BORDER_REFLECT), 3, 2, 1, 2, 3, 6, 5, 4, 5, 6);
}

TEST(views_of_pending_views_fuse) {
  afc_array wide = afc_broadcast_to(times(count_to(3, AFC_I32), 2), AFC_DIMS(2, 3));
  afc_array turned = afc_matrix_transpose(afc_add(wide, matrix()));
  assert_view(afc_roll(afc_tile(RESHAPE(turned, -1), AFC_DIMS(2)), -1, 0), 4, 4, 7, 7, 10, 1, 4, 4,
              7, 7, 10, 1);
}

static int64_t reverse_16_bits(int64_t bits) {
  int64_t reversed = 0;
  for (int bit = 0; bit < 16; bit++)
    reversed |= (bits >> bit & 1) << (15 - bit);
  return reversed;
}

TEST(sixteen_dimensions_fuse) {
  afc_dims shape = {.count = 16}, reversed = {.count = 16};
  for (int axis = 0; axis < 16; axis++) {
    shape.at[axis] = 2;
    reversed.at[axis] = 15 - axis;
  }
  afc_array turned = afc_permute_dims(afc_reshape(count_to(1 << 16, AFC_I32), shape), reversed);
  assert_fused(turned);
  assert_each(turned, reverse_16_bits(i));
}

TEST(constructors_fuse) {
  afc_array noise = afc_random_uniform(context, 1, AFC_F32, AFC_DIMS(3, 3));
  afc_array ramps = afc_add(count_to(3, AFC_F32), afc_linspace(context, 0, 20, 3, AFC_F32));
  afc_array sum = afc_floor(afc_add(afc_add(ramps, afc_eye(context, 3, 3, AFC_F32)),
                                    afc_multiply(noise, afc_float(0.5))));
  assert_counter(BYTES_IN_USE, 0);
  assert_fused(sum);
  assert_f32(sum, 1, 11, 22, 0, 12, 22, 0, 11, 23);
}

TEST(an_evaluated_tile_is_stored) {
  afc_array tiled = afc_tile(I32(1, 2), AFC_DIMS(50));
  assert_int_equal(cost_of(tiled).bytes, 400);
}

/* ---- Reductions ---- */

TEST(no_reduction_stores_its_operand) {
  reduction *reductions[] = {afc_sum,  afc_prod,   afc_min,    afc_max,  afc_all,  afc_any,
                             afc_mean, afc_argmin, afc_argmax, variance, deviation};
  afc_array a = samples(AFC_F32, 1, AFC_DIMS(30, 40)), b = samples(AFC_F32, 2, AFC_DIMS(40));
  FOR_EACH (reduce, reductions) {
    describe_case(format_text("reduction %td", reduce - reductions));
    assert_fused((*reduce)(afc_multiply(a, b), AFC_DIMS((reduce - reductions) % 2), false));
  }
}

TEST(what_follows_a_reduction_fuses) {
  afc_array a = samples(AFC_F32, 1, AFC_DIMS(30, 40));
  assert_fused(afc_sqrt(afc_sum(afc_square(a), AFC_DIMS(1), false)));
}

TEST(a_whole_array_takes_two_launches_and_little_scratch) {
  afc_array a = samples(AFC_F32, 1, AFC_DIMS(MIB));
  cost spent = cost_of(total(afc_multiply(a, a)));
  assert_between(spent.launches, 1, 2);
  assert_between(spent.bytes, 4, bytes_of(a) / 100);
}

TEST(rows_with_consumers_are_one_launch_that_reads_once) {
  afc_array x = samples(AFC_F32, 1, AFC_DIMS(3, 16384));
  afc_array results[] = {softmax(x), layer_norm(x), log_sum_exp(x)};
  FOR_EACH (result, results) {
    long long moved = bytes_of(x) + bytes_of(*result);
    assert_contains(explanation(*result, NULL), format_text("bytes moved: %lld\n", moved));
    assert_fused(*result);
  }
}

TEST(a_norm_of_a_product_is_one_launch_more) {
  afc_array x = samples(AFC_F32, 1, AFC_DIMS(40, 1)), w = samples(AFC_F32, 2, AFC_DIMS(40, 96));
  afc_array normed = afc_expr("x, w: d = sum(x * w, 0) + w[0]; d = d - mean(d); d / max(abs(d))",
                              AFC_ARRAYS(x, w));
  assert_int_equal(cost_of(normed).launches, 2);
  assert_f32(afc_max(afc_abs(normed), AFC_ALL_AXES, false), 1);
}

TEST(a_contraction_stores_no_cube) {
  afc_array a = samples(AFC_F32, 1, AFC_DIMS(64, 64)), b = samples(AFC_F32, 2, AFC_DIMS(64, 64));
  assert_fused(contract(afc_max, afc_add, a, b));
}

/* ---- Several outputs ---- */

TEST(reductions_of_one_operand_share_a_pass) {
  afc_array x = times(RESHAPE(F32(1, 5, 3, 7, 9, 2, 2, 2, 2, 2), 2, 5), 2);
  afc_dims rows = AFC_DIMS(1);
  afc_array low = afc_min(x, rows, false), high = afc_max(x, rows, false);
  afc_array mean = afc_mean(x, rows, false), spread = variance(x, rows, false);
  assert_fused(low, high, mean, spread);
  assert_f32(low, 2, 4);
  assert_f32(high, 18, 4);
  assert_f32(mean, 10, 4);
  assert_f32(spread, 32, 0);
}

TEST(outputs_of_one_shape_share_a_kernel_whatever_their_dtypes) {
  afc_array shared = times(I32(1, 2, 3), 3);
  afc_array half = afc_divide(shared, afc_int(2)), large = afc_greater(shared, afc_int(5));
  afc_array narrow = afc_astype(shared, AFC_BF16);
  assert_fused(half, shared, large, narrow);
  assert_array(half, AFC_F64, 1.5, 3, 4.5);
  assert_i32(shared, 3, 6, 9);
  assert_array(large, AFC_BOOL, 0, 1, 1);
  assert_array(narrow, AFC_BF16, 3, 6, 9);
}

TEST(outputs_of_other_shapes_get_their_own_kernels) {
  afc_array a = plus(I32(1, 2, 3), 1), b = plus(I32(1, 2), 1);
  cost spent = cost_of(a, b, a, I32(5));
  assert_int_equal(spent.launches, 2);
  assert_int_equal(spent.bytes, 20);
  assert_ok(afc_eval_many(0, NULL));
}

/* ---- Reuse of dead inputs ---- */

enum { LENGTH = 1000 };

/* The bytes that evaluating takes, once only `result` holds its input `a`. */
static int64_t bytes_after_release(afc_array a, afc_array result) {
  assert_ok(afc_release(a));
  return cost_of(result).bytes;
}

TEST(a_result_takes_the_place_of_a_dead_input) {
  afc_array a = samples(AFC_I32, 1, AFC_DIMS(LENGTH)), result = plus(a, 1);
  assert_int_equal(bytes_after_release(a, result), 0);
  assert_each(result, sample(1, i) + 1);
}

TEST(an_input_that_another_expression_reads_is_not_overwritten) {
  afc_array a = samples(AFC_I32, 1, AFC_DIMS(LENGTH)), first = plus(a, 1), second = plus(a, 2);
  assert_int_equal(bytes_after_release(a, first), 4 * LENGTH);
  assert_each(second, sample(1, i) + 2);
}

TEST(an_input_under_a_live_pending_array_is_not_overwritten) {
  afc_array a = samples(AFC_I32, 1, AFC_DIMS(LENGTH)), middle = plus(a, 1), top = times(middle, 2);
  bytes_after_release(a, top);
  assert_each(middle, sample(1, i) + 1);
  assert_each(top, 2 * (sample(1, i) + 1));
}

TEST(an_input_read_at_other_positions_is_not_overwritten) {
  afc_scope scope = afc_scope_begin(context);
  afc_array a = samples(AFC_I32, 1, AFC_DIMS(LENGTH));
  afc_array result = afc_scope_return(scope, afc_add(a, afc_flip(a, AFC_ALL_AXES)));
  assert_each(result, sample(1, i) + sample(1, LENGTH - 1 - i));
  assert_counter(BYTES_IN_USE, 4 * LENGTH);
}
