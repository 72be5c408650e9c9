/* Handles and scopes, literals and constructors. */
#include "support/expressions.h"

#define assert_ended(a) assert_fails(a, HANDLE, "")

/* ---- Handles and scopes ---- */

TEST(an_array_describes_itself) {
  afc_array a = afc_zeros(context, AFC_BF16, AFC_DIMS(2, 3, 4));
  assert_shape(a, 2, 3, 4);
  assert_int_equal(afc_size(a), 24);
  assert_int_equal(afc_dtype_of(a), AFC_BF16);
  assert_ptr_equal(afc_context_of(a), context);
}

TEST(dtypes_have_names_and_sizes) {
  const char *described = "";
  for (afc_dtype dtype = AFC_BOOL; dtype <= AFC_F64; dtype++)
    described = format_text("%s%s:%zu ", described, afc_dtype_name(dtype), afc_dtype_size(dtype));
  assert_string_equal(described, "bool:1 i8:1 i16:2 i32:4 i64:8 u8:1 u16:2 u32:4 u64:8 f16:2 "
                                 "bf16:2 f32:4 f64:8 ");
}

TEST(data_lives_while_a_handle_or_a_pending_expression_needs_it) {
  afc_array a = I32(1, 2, 3), alias = afc_alias(a), pending = plus(a, 1);
  assert_counter(HANDLES, 3);
  assert_ok(afc_release(a));
  assert_i32(alias, 1, 2, 3);
  assert_ok(afc_release(alias));
  assert_counter(BYTES_IN_USE, 12);
  assert_i32(pending, 2, 3, 4);
  assert_ok(afc_release(pending));
  assert_counter(BYTES_IN_USE, 0);
  assert_counter(HANDLES, 0);
}

TEST(a_released_handle_stays_ended_when_its_slot_is_reused) {
  afc_array old = afc_zeros(context, AFC_I32, AFC_DIMS(1));
  assert_ok(afc_release(old));
  for (int i = 0; i < 100000; i++) {
    afc_array young = afc_zeros(context, AFC_I32, AFC_DIMS(1));
    assert_ended(afc_release(old));
    assert_ok(afc_release(young));
  }
}

TEST(a_scope_ends_its_handles_but_not_those_kept) {
  afc_array outer = I32(1);
  afc_scope scope = afc_scope_begin(context);
  afc_array inner = I32(2), alias = afc_alias(outer), kept = afc_keep(inner);
  assert_ok(afc_release(I32(3)));
  assert_ok(afc_scope_end(scope));
  assert_ended(inner);
  assert_ended(alias);
  assert_i32(outer, 1);
  assert_i32(kept, 2);
  assert_counter(HANDLES, 2);
}

TEST(ending_a_scope_ends_those_inside_it) {
  afc_scope outer = afc_scope_begin(context), inner = afc_scope_begin(context);
  afc_array a = I32(1);
  assert_ok(afc_scope_end(outer));
  assert_ended(a);
  afc_scope next = afc_scope_begin(context);
  assert_ended(afc_scope_end(inner));
  assert_ended(afc_scope_end(outer));
  assert_ok(afc_scope_end(next));
}

TEST(a_returned_array_moves_out_one_scope) {
  afc_scope outer = afc_scope_begin(context), inner = afc_scope_begin(context);
  afc_array result = afc_scope_return(inner, plus(I32(1, 2, 3), 1));
  assert_counter(HANDLES, 1);
  assert_i32(result, 2, 3, 4);
  assert_ok(afc_scope_end(outer));
  assert_ended(result);
}

TEST(a_returned_failure_survives_its_scope) {
  afc_scope scope = afc_scope_begin(context);
  assert_fails(afc_scope_return(scope, afc_add(I32(1, 2), I32(1, 2, 3))), SHAPE, "afc_add");
  assert_counter(HANDLES, 0);
}

TEST(a_replaced_handle_passes_on_its_owner) {
  afc_scope outer = afc_scope_begin(context);
  afc_array u = I32(1, 2, 3), old = u, fresh = {0};
  afc_scope inner = afc_scope_begin(context);
  assert_ok(afc_replace(&u, plus(u, 1)));
  assert_ok(afc_replace(&u, u));
  assert_ok(afc_replace(&fresh, I32(7)));
  assert_ok(afc_scope_end(inner));
  assert_ended(old);
  assert_i32(u, 2, 3, 4);
  assert_ok(afc_scope_end(outer));
  assert_ended(u);
  assert_i32(fresh, 7);
}

TEST(replacing_with_a_failure_stores_it) {
  afc_array u = I32(1, 2, 3);
  assert_fails(afc_replace(&u, RESHAPE(u, 2)), SHAPE, "afc_reshape");
  assert_fails(u, SHAPE, "afc_reshape");
  assert_counter(BYTES_IN_USE, 0);
}

TEST(a_loop_runs_in_constant_memory) {
  afc_array u = I32(0, 1, 2);
  for (int step = 0; step < 500; step++) {
    afc_scope scope = afc_scope_begin(context);
    afc_replace(&u, plus(u, 1));
    afc_scope_end(scope);
    assert_ok(afc_eval(u));
  }
  assert_i32(u, 500, 501, 502);
  assert_counter(HANDLES, 1);
  assert_between(counter(BYTES_PEAK), 12, 24);
  assert_between(counter(COMPILES), 0, 2);
}

/* ---- Literals ---- */

static afc_array one_of(afc_dtype dtype) { return afc_ones(context, dtype, AFC_DIMS(1)); }

TEST(literals_take_their_type_from_the_array) {
  const afc_dtype rows[][3] = {/* the array, with an integer, with a float */
                               {AFC_BOOL, AFC_I64, AFC_F64},   {AFC_U8, AFC_U8, AFC_F64},
                               {AFC_I32, AFC_I32, AFC_F64},    {AFC_F16, AFC_F16, AFC_F16},
                               {AFC_BF16, AFC_BF16, AFC_BF16}, {AFC_F32, AFC_F32, AFC_F32}};
  FOR_EACH (row, rows) {
    assert_int_equal(afc_dtype_of(afc_add(one_of((*row)[0]), afc_int(1))), (*row)[1]);
    assert_int_equal(afc_dtype_of(afc_add(afc_float(1), one_of((*row)[0]))), (*row)[2]);
  }
}

TEST(a_literal_outside_the_dtype_fails_only_where_numpy_raises) {
  afc_array x = ARRAY(AFC_U8, 150);
  assert_fails(plus(x, 300), DTYPE, "300");
  assert_fails(plus(x, -1), DTYPE, "u8");
  assert_fails(afc_full(context, afc_int(128), AFC_I8, AFC_DIMS(1)), DTYPE, "128");
  assert_array(afc_divide(x, afc_int(300)), AFC_F64, 0.5);
  assert_array(afc_less(x, afc_int(300)), AFC_BOOL, 1);
}

TEST(literals_keep_all_64_bits) {
  assert_i64(afc_full(context, afc_int(INT64_MIN + 1), AFC_I64, AFC_NO_DIMS), INT64_MIN + 1);
  assert_i64(afc_full(context, afc_int(INT64_MAX), AFC_I64, AFC_NO_DIMS), INT64_MAX);
}

TEST(scalars_have_a_dtype_and_go_wherever_literals_do) {
  afc_array one = afc_astype(afc_int(1), AFC_F32), zero = afc_astype(afc_float(0), AFC_F32);
  assert_null(afc_context_of(one));
  assert_f32(afc_where(ARRAY(AFC_BOOL, 1, 0), one, zero), 1, 0);
  assert_array(afc_add(one, I32(1)), AFC_F64, 2);
  assert_f32(afc_stack(AFC_ARRAYS(one, afc_index(F32(5), 0, 0)), 0), 1, 5);
  assert_i32(afc_pad(I32(7), AFC_DIMS(1), AFC_DIMS(0), one), 1, 7);
  afc_array window = guarded(F32(0)),
            kept = afc_keep(afc_scope_return(afc_scope_begin(context), one));
  assert_ok(afc_eval_into(window, kept));
  assert_f32(window, 1);
  assert_ok(afc_release(kept));
}

TEST(literals_need_no_context) {
  assert_ok(afc_int(1));
  assert_null(afc_context_of(afc_float(1)));
  assert_counter(HANDLES, 0);
  assert_f32(afc_multiply(F32(1), afc_sqrt(afc_add(afc_int(2), afc_float(0.25)))), 1.5);
  assert_fails(afc_eval(afc_int(1)), ARGUMENT, "afc_eval");
  assert_fails(afc_full(context, I32(1), AFC_I32, AFC_DIMS(1)), ARGUMENT, "literal");
}

/* ---- Constructors ---- */

TEST(every_dtype_goes_to_the_device_and_back) {
  for (afc_dtype dtype = AFC_BOOL; dtype <= AFC_F64; dtype++)
    assert_array(ARRAY(dtype, 1, 0, 1), dtype, 1, 0, 1);
  assert_counter(LAUNCHES, 0);
}

TEST(host_data_is_copied_at_once) {
  int32_t data[] = {1, 2, 3};
  afc_array a = afc_from_host(context, data, AFC_I32, AFC_DIMS(3));
  memset(data, 0, sizeof data);
  assert_i32(a, 1, 2, 3);
}

TEST(constructors_give_their_values) {
  assert_f32(afc_zeros(context, AFC_F32, AFC_DIMS(3)), 0, 0, 0);
  assert_f32(afc_ones(context, AFC_F32, AFC_DIMS(3)), 1, 1, 1);
  assert_f32(afc_full(context, afc_float(2.5), AFC_F32, AFC_DIMS(3)), 2.5, 2.5, 2.5);
  assert_i32(afc_arange(context, 5, -2, -3, AFC_I32), 5, 2, -1);
  assert_f32(afc_linspace(context, 1, 2, 5, AFC_F32), 1, 1.25, 1.5, 1.75, 2);
  assert_i32(afc_eye(context, 2, 3, AFC_I32), 1, 0, 0, 0, 1, 0);
  assert_shape(afc_arange(context, 3, 1, 1, AFC_I32), 0);
}

TEST(an_item_is_the_one_element) {
  double item = 0;
  assert_ok(afc_item(ARRAY(AFC_F16, -2.5), &item));
  assert_true(item == -2.5);
  assert_fails(afc_item(I32(1, 2), &item), SHAPE, "afc_item");
}

TEST(uniform_numbers_are_philox) {
  /* The published block for a zero key and counter starts 6627e8d5 e169c58d. */
  assert_array(afc_random_uniform(context, 0, AFC_F64, AFC_DIMS(1)), AFC_F64,
               (0x6627e8d5e169c58dULL >> 11) * 0x1p-53);
}

TEST(normal_numbers_have_mean_0_and_variance_1) {
  enum { COUNT = 20000 };
  const long double *values = values_of(afc_random_normal(context, 7, AFC_F32, AFC_DIMS(COUNT)));
  long double sum = 0, squares = 0;
  for (int i = 0; i < COUNT; i++) {
    sum += values[i];
    squares += values[i] * values[i];
  }
  assert_true(fabsl(sum / COUNT) < 0.03 && fabsl(squares / COUNT - 1) < 0.04);
}
