/* Every public function with bad handles, pointers, enums, axes and sizes, and the stated limits.
 */
#include "support/expressions.h"

/* The handler hears each new failure once, and none that is passed on. */
static int heard;
static void count_failure(afc_status status, const char *message, void *count) {
  *(int *)count += status != AFC_OK && *message;
}

/* The call fails with `expected`. The message starts with the function's name, unless the failure
 * is one that was passed in. */
static void check_refusal(place at, const char *call, afc_status status, afc_status expected,
                          const char *cause) {
  describe_case(call);
  check_status(at, status, expected,
               cause ? cause : format_text("%.*s: ", (int)strcspn(call, "("), call));
  assert_between(heard, !cause, !cause || strncmp(cause, "afc_", 4) != 0);
  describe_case(NULL);
}
#define LISTENING(call) (heard = 0, afc_set_error_handler(count_failure, &heard), call)
#define REFUSED(status, call) \
  check_refusal(HERE, #call, LISTENING(status_of(call)), AFC_ERROR_##status, NULL)
#define REFUSES(call) check_refusal(HERE, #call, LISTENING(status_of(call)), expected, cause);
/* For a function that fails by returning a value. */
#define GIVES(value, call) \
  check_refusal(HERE, #call, LISTENING(call) == (value) ? expected : AFC_OK, expected, cause);

static afc_function identity(afc_array like) {
  afc_array x = afc_placeholder(context, afc_dtype_of(like), afc_shape(like));
  return afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(x));
}

static reduction *const reductions[] = {
    afc_sum,    afc_prod,   afc_min,  afc_max,   afc_all,    afc_any,           afc_mean,
    afc_argmin, afc_argmax, variance, deviation, afc_median, afc_count_nonzero, afc_logsumexp};

/* These two give several arrays, each of which must carry a failure. */
#define REFUSES_TOP_K(...)               \
  REFUSES(afc_top_k(__VA_ARGS__).values) \
  REFUSES(afc_top_k(__VA_ARGS__).indices)
#define REFUSES_UNIQUE(a)              \
  REFUSES(afc_unique(a).values)        \
  REFUSES(afc_unique(a).first_indices) \
  REFUSES(afc_unique(a).inverse)       \
  REFUSES(afc_unique(a).counts)

/* ---- Handles ---- */

static void assert_collective_combinations_refuse(afc_array bad, afc_array good,
                                                  afc_status expected, const char *cause) {
#define REFUSES_EITHER(name, ...)       \
  REFUSES(name(bad, good, __VA_ARGS__)) \
  REFUSES(name(good, bad, __VA_ARGS__))
  REFUSES_EITHER(afc_take_along_axis, 0, AFC_BORDER_WRAP)
  REFUSES_EITHER(afc_linear_recurrence, 0)
  REFUSES_EITHER(afc_put, good, 0, AFC_BORDER_WRAP, AFC_COMBINE_ADD)
  REFUSES(afc_put(good, good, bad, 0, AFC_BORDER_WRAP, AFC_COMBINE_ADD))
  REFUSES_EITHER(afc_quantile, AFC_ALL_AXES, false)
  REFUSES_EITHER(afc_searchsorted, false)
  REFUSES_EITHER(afc_compress, 0)
  REFUSES(afc_extract(bad, good))
  REFUSES(afc_extract(good, bad))
}

static void assert_matrix_combinations_refuse(afc_array bad, afc_status expected,
                                              const char *cause) {
  afc_array good = RESHAPE(F32(1), 1, 1);
#define REFUSES_PAIR(name) \
  REFUSES(name(bad, good)) \
  REFUSES(name(good, bad))
  REFUSES_PAIR(afc_complex)
  REFUSES_PAIR(afc_matmul)
  REFUSES(afc_einsum("...,...", AFC_ARRAYS(good, bad)))
  REFUSES(afc_conv(bad, good, (afc_conv_options){0}))
  REFUSES(afc_conv(good, bad, (afc_conv_options){0}))
  REFUSES(afc_conv_transpose(bad, good, (afc_conv_options){0}))
  REFUSES(afc_conv_transpose(good, bad, (afc_conv_options){0}))
  REFUSES(afc_solve(good, bad))
  REFUSES(afc_lstsq(good, bad))
  REFUSES(afc_solve_triangular(good, bad, true))
}

/* Each function that takes several arrays, with `bad` beside a good one. */
static void assert_combinations_refuse(afc_array bad, afc_status expected, const char *cause) {
  afc_array good = I32(1), window = guarded(good);
#define REFUSES_BINARY(name)     \
  REFUSES(afc_##name(bad, good)) \
  REFUSES(afc_##name(good, bad))
  BINARY_OPS(REFUSES_BINARY)
#define REFUSES_TERNARY(name)    \
  REFUSES(name(bad, good, good)) \
  REFUSES(name(good, bad, good)) \
  REFUSES(name(good, good, bad))
  REFUSES_TERNARY(afc_where)
  REFUSES_TERNARY(afc_clip)
  REFUSES_TERNARY(afc_fma)
  REFUSES(afc_expr_many("a, b: a, b", 2, (afc_array[2]){0}, AFC_ARRAYS(good, bad)))
  REFUSES(afc_expr("a, b: a", AFC_ARRAYS(good, bad)))
  REFUSES(afc_map("a, b: return a;", AFC_I32, AFC_ARRAYS(bad, good)))
  REFUSES(afc_with_slice(bad, 0, NULL, good))
  REFUSES(afc_with_slice(good, 0, NULL, bad))
  REFUSES(afc_concat(AFC_ARRAYS(good, bad), 0))
  REFUSES(afc_stack(AFC_ARRAYS(bad, good), 0))
  REFUSES(afc_attention(bad, good, good, (afc_attention_options){0}))
  REFUSES(afc_attention(good, bad, good, (afc_attention_options){0}))
  REFUSES(afc_attention(good, good, bad, (afc_attention_options){0}))
  if (bad.opaque[0]) { /* a zeroed option is one that is not given */
    REFUSES(afc_attention(good, good, good, (afc_attention_options){.mask = bad}))
    REFUSES(afc_attention(good, good, good, (afc_attention_options){.keys = bad}))
  }
  REFUSES(afc_correlate(bad, good, AFC_BORDER_ZERO))
  REFUSES(afc_convolve(good, bad, AFC_BORDER_ZERO))
  REFUSES(afc_take(bad, good, 0, AFC_BORDER_WRAP))
  REFUSES(afc_take(good, bad, 0, AFC_BORDER_WRAP))
  assert_collective_combinations_refuse(bad, good, expected, cause);
  assert_matrix_combinations_refuse(bad, expected, cause);
  afc_function same = identity(good);
  afc_array result;
  REFUSES(afc_compile(AFC_ARRAYS(bad), AFC_ARRAYS(good)))
  REFUSES(afc_compile(0, NULL, AFC_ARRAYS(good, bad)))
  REFUSES(afc_call(same, 1, &result, AFC_ARRAYS(bad)))
  REFUSES(afc_iterate(same, (afc_loop){2, .carried = 1}, 1, &result, AFC_ARRAYS(bad)))
  assert_int_equal(afc_check(result), expected);
  REFUSES(afc_eval_many(AFC_ARRAYS(good, bad)))
  REFUSES(afc_eval_into(window, bad))
  REFUSES(afc_eval_into(bad, good))
  REFUSES(afc_eval_many_into(AFC_WRITES({window, afc_int(5)}, {bad, good})))
  assert_i32(window, 1);
}

static void assert_views_refuse(afc_array bad, afc_status expected, const char *cause) {
  afc_dims one = AFC_DIMS(1), first = AFC_DIMS(0);
  REFUSES(afc_broadcast_to(bad, one))
  REFUSES(afc_tile(bad, one))
  REFUSES(afc_repeat(bad, 1, 0))
  REFUSES(afc_reshape(bad, one))
  REFUSES(afc_expand_dims(bad, 0))
  REFUSES(afc_squeeze(bad, first))
  REFUSES(afc_permute_dims(bad, first))
  REFUSES(afc_matrix_transpose(bad))
  REFUSES(afc_moveaxis(bad, 0, 0))
  REFUSES(afc_diagonal(bad, 0))
  REFUSES(afc_tril(bad, 0))
  REFUSES(afc_triu(bad, 0))
  REFUSES(afc_diff(bad, 1, 0))
  REFUSES(afc_flip(bad, first))
  REFUSES(afc_roll(bad, 1, 0))
  REFUSES(afc_slice(bad, AFC_RANGES(AFC_WHOLE)))
  REFUSES(afc_index(bad, 0, 0))
  REFUSES(afc_pad(bad, one, one, afc_int(0)))
  REFUSES(afc_sliding_window_view(bad, one, AFC_DIMS(0)))
  REFUSES(afc_pad_border(bad, one, one, AFC_BORDER_WRAP))
}

static void assert_scans_and_sorts_refuse(afc_array a, int axis, afc_status expected,
                                          const char *cause) {
  REFUSES(afc_cumulative_sum(a, axis, false))
  REFUSES(afc_cumulative_prod(a, axis, true))
  REFUSES(afc_cumulative_min(a, axis))
  REFUSES(afc_cumulative_max(a, axis))
  REFUSES(afc_softmax(a, axis))
  REFUSES(afc_linear_recurrence(afc_float(0.5), a, axis))
  REFUSES(afc_sort(a, axis, false))
  REFUSES(afc_argsort(a, axis, true))
  REFUSES_TOP_K(a, 1, axis, false)
}

static void assert_counts_and_selections_refuse(afc_array bad, afc_status expected,
                                                const char *cause) {
  REFUSES(afc_put(bad, afc_int(0), afc_int(1), 0, AFC_BORDER_WRAP, AFC_COMBINE_ADD))
  REFUSES(afc_take_along_axis(bad, afc_int(0), 0, AFC_BORDER_WRAP))
  REFUSES(afc_bincount(bad, 1))
  REFUSES(afc_histogram(bad, 1, 0, 1))
  REFUSES(afc_quantile(bad, afc_float(0.5), AFC_ALL_AXES, false))
  REFUSES(afc_searchsorted(bad, afc_int(1), false))
  REFUSES(afc_flatnonzero(bad))
  REFUSES(afc_extract(bad, bad))
  REFUSES(afc_compress(bad, bad, 0))
  REFUSES_UNIQUE(bad)
}

static void assert_transforms_refuse(afc_array a, afc_dims axes, afc_status expected,
                                     const char *cause) {
  REFUSES(afc_fft(a, axes))
  REFUSES(afc_ifft(a, axes))
  REFUSES(afc_rfft(a, axes))
  REFUSES(afc_irfft(a, axes, 2))
  REFUSES(afc_fftshift(a, axes))
  REFUSES(afc_ifftshift(a, axes))
}

static void assert_square_functions_refuse(afc_array a, afc_status expected, const char *cause) {
  REFUSES(afc_solve(a, a))
  REFUSES(afc_solve_triangular(a, a, false))
  REFUSES(afc_inv(a))
  REFUSES(afc_cholesky(a))
  REFUSES(afc_det(a))
  REFUSES(afc_slogdet(a).sign)
  REFUSES(afc_slogdet(a).log_abs)
  REFUSES(afc_eigh(a).values)
  REFUSES(afc_eigh(a).vectors)
}

static void assert_factorizations_refuse(afc_array a, afc_status expected, const char *cause) {
  assert_square_functions_refuse(a, expected, cause);
  REFUSES(afc_lstsq(a, a))
  REFUSES(afc_qr(a).q)
  REFUSES(afc_qr(a).r)
  REFUSES(afc_svd(a).u)
  REFUSES(afc_svd(a).s)
  REFUSES(afc_svd(a).vh)
}

static void assert_elementwise_functions_refuse(afc_array bad, afc_status expected,
                                                const char *cause) {
#define REFUSES_UNARY(name) REFUSES(afc_##name(bad))
  UNARY_OPS(REFUSES_UNARY)
  REFUSES(afc_astype(bad, AFC_F32))
  REFUSES(afc_bitcast(bad, AFC_F32))
  REFUSES(afc_real(bad))
  REFUSES(afc_imag(bad))
  REFUSES(afc_conj(bad))
  REFUSES(afc_angle(bad))
}

/* Each function that needs a real array. */
static void assert_array_functions_refuse(afc_array bad, afc_status expected, const char *cause) {
  double item;
  assert_views_refuse(bad, expected, cause);
  assert_scans_and_sorts_refuse(bad, 0, expected, cause);
  assert_counts_and_selections_refuse(bad, expected, cause);
  assert_transforms_refuse(bad, AFC_ALL_AXES, expected, cause);
  assert_factorizations_refuse(bad, expected, cause);
  FOR_EACH (reduce, reductions)
    check_status(HERE, afc_check((*reduce)(bad, AFC_ALL_AXES, false)), expected, "afc_");
  REFUSES(afc_eval(bad))
  REFUSES(afc_to_host(bad, &item, sizeof item))
  REFUSES(afc_item(bad, &item))
  REFUSES(afc_copy(context, bad))
  REFUSES(afc_print(bad, stdout))
  REFUSES(afc_explain(bad, NULL, stdout))
  REFUSES(afc_save(bad, scratch_path("never.npy")))
  GIVES(NULL, afc_data(bad))
  GIVES(NULL, afc_to_dlpack(bad))
  assert_null(afc_context_of(bad));
}

static void assert_everything_refuses(afc_array bad, afc_status expected, const char *cause) {
  assert_combinations_refuse(bad, expected, cause);
  int64_t handles = counter(HANDLES);
  assert_elementwise_functions_refuse(bad, expected, cause);
  assert_array_functions_refuse(bad, expected, cause);
  REFUSES(afc_check(bad))
  REFUSES(afc_alias(bad))
  REFUSES(afc_keep(bad))
  REFUSES(afc_release(bad))
  REFUSES(afc_replace(&(afc_array){0}, bad))
  REFUSES(afc_scope_return(afc_scope_begin(context), bad))
  REFUSES(afc_full(context, bad, AFC_F32, AFC_NO_DIMS))
  assert_int_equal(afc_shape(bad).count, -1);
  assert_int_equal(afc_size(bad), -1);
  assert_in_range(afc_dtype_of(bad), AFC_BOOL, AFC_C128);
  assert_counter(HANDLES, handles);
  REFUSES(afc_pad(I32(1), AFC_DIMS(1), AFC_DIMS(1), bad))
  assert_counter(LAUNCHES, 0);
}

TEST(a_zeroed_handle_is_refused) {
  assert_everything_refuses((afc_array){0}, AFC_ERROR_HANDLE, NULL);
}

TEST(a_released_handle_is_refused) {
  afc_array released = I32(1);
  assert_ok(afc_release(released));
  assert_everything_refuses(released, AFC_ERROR_HANDLE, NULL);
}

TEST(a_handle_of_a_closed_context_is_refused) {
  afc_array orphan = I32(1);
  open_context(NULL);
  assert_everything_refuses(orphan, AFC_ERROR_HANDLE, NULL);
}

TEST(a_failed_array_passes_its_failure_on) {
  assert_everything_refuses(afc_bitwise_invert(F32(1)), AFC_ERROR_DTYPE, "afc_bitwise_invert: ");
}

TEST(a_literal_is_refused_where_an_array_is_needed) {
  assert_array_functions_refuse(afc_int(1), AFC_ERROR_ARGUMENT, NULL);
}

TEST(arrays_of_two_contexts_do_not_mix) {
  afc_context *other = afc_open("cpu");
  afc_array foreign = afc_wrap(other, &(int32_t){1}, AFC_I32, AFC_DIMS(1), NULL);
  assert_combinations_refuse(foreign, AFC_ERROR_ARGUMENT, "context");
  afc_close(other);
}

TEST(uninitialized_handles_and_scopes_are_refused) {
  const uint64_t fillers[] = {0xcdcdcdcdcdcdcdcd, UINT64_MAX, 0x00007ffc12345678, 1};
  assert_ok(I32(1));
  FOR_EACH (filler, fillers) {
    assert_int_not_equal(afc_eval((afc_array){{*filler, *filler}}), AFC_OK);
    assert_int_not_equal(afc_scope_end((afc_scope){{*filler, *filler}}), AFC_OK);
  }
  REFUSED(HANDLE, afc_scope_end((afc_scope){0}));
  REFUSED(HANDLE, afc_scope_return((afc_scope){0}, I32(1)));
}

/* ---- Contexts and pointers ---- */

static void assert_context_refused(afc_context *bad, afc_status expected) {
  const char *cause = NULL;
  afc_dims one = AFC_DIMS(1);
  double number = 0;
  REFUSES(afc_sync(bad))
  REFUSES(afc_set_option(bad, AFC_OPTION_THREADS, 1))
  REFUSES(afc_trim(bad))
  REFUSES(afc_timer_start(bad))
  REFUSES(afc_timer_stop(bad, &number))
  REFUSES(afc_from_host(bad, &number, AFC_F64, one))
  REFUSES(afc_full(bad, afc_int(1), AFC_F32, one))
  REFUSES(afc_zeros(bad, AFC_F32, one))
  REFUSES(afc_placeholder(bad, AFC_F32, one))
  REFUSES(afc_ones(bad, AFC_F32, one))
  REFUSES(afc_arange(bad, 0, 1, 1, AFC_F32))
  REFUSES(afc_linspace(bad, 0, 1, 2, AFC_F32))
  REFUSES(afc_eye(bad, 1, 1, AFC_F32))
  REFUSES(afc_fftfreq(bad, 1, 1, AFC_F32))
  REFUSES(afc_rfftfreq(bad, 1, 1, AFC_F32))
  REFUSES(afc_random_uniform(bad, 1, AFC_F32, one))
  REFUSES(afc_random_normal(bad, 1, AFC_F32, one))
  REFUSES(afc_copy(bad, I32(1)))
  REFUSES(afc_set_stream(bad, NULL))
  REFUSES(afc_wrap(bad, &number, AFC_F64, one, NULL))
  REFUSES(afc_wrap_const(bad, &number, AFC_F64, one, NULL))
  REFUSES(afc_load(bad, scratch_path("never.npy")))
  GIVES(-1, afc_get_option(bad, AFC_OPTION_THREADS))
  GIVES(-1, afc_get_counter(bad, AFC_COUNTER_HANDLES))
  GIVES(NULL, afc_stream(bad))
  assert_int_equal(afc_scope_end(afc_scope_begin(bad)), expected);
  assert_string_equal(afc_device(bad), ""); /* safe to print */
  assert_string_equal(afc_description(bad), "");
  afc_close(bad);
}

TEST(a_null_context_is_refused) { assert_context_refused(NULL, AFC_ERROR_ARGUMENT); }

TEST(a_closed_context_is_refused) {
  afc_context *closed = context;
  afc_scope scope = afc_scope_begin(closed);
  open_context(NULL);
  assert_context_refused(closed, AFC_ERROR_HANDLE);
  REFUSED(HANDLE, afc_scope_end(scope));
  assert_i32(I32(1), 1);
}

TEST(null_pointers_and_wrong_lengths_are_refused) {
  afc_array a = I32(1);
  int32_t out[2];
  REFUSED(ARGUMENT, afc_from_host(context, NULL, AFC_I32, AFC_DIMS(1)));
  REFUSED(ARGUMENT, afc_replace(NULL, a));
  REFUSED(ARGUMENT, afc_eval_many(1, NULL));
  REFUSED(ARGUMENT, afc_eval_many_into(1, NULL));
  REFUSED(ARGUMENT, afc_to_host(a, NULL, 4));
  REFUSED(ARGUMENT, afc_to_host(a, out, 3));
  REFUSED(ARGUMENT, afc_to_host(a, out, 8));
  REFUSED(ARGUMENT, afc_item(a, NULL));
  REFUSED(ARGUMENT, afc_print(a, NULL));
  REFUSED(ARGUMENT, afc_explain(a, NULL, NULL));
  REFUSED(ARGUMENT, afc_slice(a, 1, NULL));
  REFUSED(ARGUMENT, afc_with_slice(a, 1, NULL, a));
  REFUSED(ARGUMENT, afc_concat(1, NULL, 0));
  REFUSED(ARGUMENT, afc_concat(0, &a, 0));
  REFUSED(ARGUMENT, afc_stack(1, NULL, 0));
  REFUSED(ARGUMENT, afc_stack(0, &a, 0));
  REFUSED(ARGUMENT, afc_from_dlpack(context, NULL));
  REFUSED(ARGUMENT, afc_load(context, NULL));
  REFUSED(ARGUMENT, afc_save(a, NULL));
  REFUSED(FILE, afc_load(context, scratch_path("missing.npy")));
  REFUSED(FILE, afc_save(a, scratch_path("missing/a.npy")));
  assert_ok(afc_timer_start(context));
  REFUSED(ARGUMENT, afc_timer_stop(context, NULL));
}

/* ---- Enums, axes and shapes ---- */

/* Each function that makes an array from a dtype and a shape. */
static void assert_constructors_refuse(afc_dtype dtype, afc_dims shape, afc_status expected) {
  const char *cause = NULL;
  void *memory = device_memory(8);
  REFUSES(afc_from_host(context, &(double){0}, dtype, shape))
  REFUSES(afc_full(context, afc_int(1), dtype, shape))
  REFUSES(afc_zeros(context, dtype, shape))
  REFUSES(afc_ones(context, dtype, shape))
  REFUSES(afc_random_uniform(context, 1, dtype, shape))
  REFUSES(afc_random_normal(context, 1, dtype, shape))
  REFUSES(afc_wrap(context, memory, dtype, shape, NULL))
  REFUSES(afc_wrap_const(context, memory, dtype, shape, NULL))
}

TEST(bad_enums_are_refused) {
  afc_array a = I32(1);
  const int values[] = {-1, 15, 256, INT32_MAX};
  FOR_EACH (bad, values) {
    assert_constructors_refuse(*bad, AFC_DIMS(1), AFC_ERROR_ARGUMENT);
    REFUSED(ARGUMENT, afc_arange(context, 0, 1, 1, *bad));
    REFUSED(ARGUMENT, afc_linspace(context, 0, 1, 2, *bad));
    REFUSED(ARGUMENT, afc_eye(context, 1, 1, *bad));
    REFUSED(ARGUMENT, afc_astype(a, *bad));
    REFUSED(ARGUMENT, afc_bitcast(a, *bad));
    REFUSED(ARGUMENT, afc_pad_border(a, AFC_DIMS(1), AFC_DIMS(1), *bad));
    REFUSED(ARGUMENT, afc_take(a, a, 0, *bad));
    REFUSED(ARGUMENT, afc_take_along_axis(a, a, 0, *bad));
    REFUSED(ARGUMENT, afc_put(a, a, a, 0, *bad, AFC_COMBINE_ADD));
    REFUSED(ARGUMENT, afc_put(a, a, a, 0, AFC_BORDER_WRAP, *bad));
    REFUSED(ARGUMENT, afc_correlate(a, a, *bad));
    REFUSED(ARGUMENT, afc_set_option(context, *bad, 0));
    assert_int_equal(afc_get_option(context, *bad), -1);
    assert_int_equal(afc_get_counter(context, *bad), -1);
    assert_int_equal(afc_dtype_size(*bad), 0);
    assert_non_null(afc_dtype_name(*bad));
  }
}

TEST(bad_axes_are_refused) {
  afc_array a = afc_ones(context, AFC_I32, AFC_DIMS(1, 1));
  const int axes[] = {3, -4, INT32_MAX, INT32_MIN};
  FOR_EACH (axis, axes) {
    REFUSED(ARGUMENT, afc_repeat(a, 1, *axis));
    REFUSED(ARGUMENT, afc_expand_dims(a, *axis));
    REFUSED(ARGUMENT, afc_roll(a, 1, *axis));
    REFUSED(ARGUMENT, afc_index(a, 0, *axis));
    REFUSED(ARGUMENT, afc_index(a, *axis, 0));
    REFUSED(ARGUMENT, afc_concat(AFC_ARRAYS(a, a), *axis));
    REFUSED(ARGUMENT, afc_stack(AFC_ARRAYS(a, a), *axis));
    REFUSED(ARGUMENT, afc_take(a, a, *axis, AFC_BORDER_WRAP));
    REFUSED(ARGUMENT, afc_take_along_axis(a, a, *axis, AFC_BORDER_WRAP));
    REFUSED(ARGUMENT, afc_put(a, a, a, *axis, AFC_BORDER_WRAP, AFC_COMBINE_ADD));
    REFUSED(ARGUMENT, afc_compress(I32(1), a, *axis));
    assert_scans_and_sorts_refuse(a, *axis, AFC_ERROR_ARGUMENT, format_text("axis %d", *axis));
  }
  const afc_dims lists[] = {{1, {2}}, {1, {-3}}, {1, {1LL << 32}}, {2, {0, -2}}, {-1, {0}}};
  FOR_EACH (list, lists) {
    REFUSED(ARGUMENT, afc_squeeze(a, *list));
    REFUSED(ARGUMENT, afc_permute_dims(a, *list));
    REFUSED(ARGUMENT, afc_flip(a, *list));
    REFUSED(ARGUMENT, afc_quantile(a, afc_float(0.5), *list, false));
    FOR_EACH (reduce, reductions)
      assert_fails((*reduce)(a, *list, false), ARGUMENT, "ax");
  }
  REFUSED(ARGUMENT, afc_argmax(a, AFC_DIMS(0, 1), false));
  REFUSED(ARGUMENT, afc_slice(a, AFC_RANGES({0, 1, 0})));
  REFUSED(ARGUMENT, afc_slice(a, AFC_RANGES(AFC_WHOLE, AFC_WHOLE, AFC_WHOLE)));
}

TEST(bad_shapes_are_refused) {
  const struct {
    afc_dims shape;
    afc_status status;
  } rows[] = {{{2, {3, -2}}, AFC_ERROR_SHAPE},
              {{1, {INT64_MIN}}, AFC_ERROR_SHAPE},
              {{-1, {0}}, AFC_ERROR_ARGUMENT},
              {AFC_ALL_AXES, AFC_ERROR_ARGUMENT},
              {{17, {0}}, AFC_ERROR_LIMIT},
              {{INT32_MAX, {0}}, AFC_ERROR_LIMIT},
              {{1, {(1LL << 56) + 1}}, AFC_ERROR_LIMIT},
              {{2, {1LL << 32, 1LL << 32}}, AFC_ERROR_LIMIT},
              {{3, {INT64_MAX, INT64_MAX, 0}}, AFC_ERROR_LIMIT}};
  afc_array a = F32(1);
  FOR_EACH (row, rows) {
    const char *cause = NULL;
    afc_status expected = row->status;
    assert_constructors_refuse(AFC_F32, row->shape, expected);
    REFUSES(afc_broadcast_to(a, row->shape))
    REFUSES(afc_reshape(a, row->shape))
    REFUSES(afc_tile(a, row->shape))
  }
  REFUSED(SHAPE, afc_eye(context, 2, -1, AFC_F32));
  REFUSED(SHAPE, afc_linspace(context, 0, 1, -1, AFC_F32));
  REFUSED(SHAPE, afc_repeat(a, -1, 0));
  REFUSED(SHAPE, afc_pad(a, AFC_DIMS(-1), AFC_DIMS(0), afc_int(0)));
  REFUSED(SHAPE, afc_pad_border(a, AFC_DIMS(1, 1), AFC_DIMS(1), AFC_BORDER_WRAP));
  REFUSED(SHAPE, afc_matrix_transpose(a));
  REFUSED(ARGUMENT, afc_arange(context, 0, 1, 0, AFC_F32));
  REFUSED(ARGUMENT, afc_arange(context, 0, NAN, 1, AFC_F32));
}

TEST(a_bad_k_length_or_number_of_bins_is_named) {
  afc_array a = I32(2, 0, 2);
  const int64_t negatives[] = {-1, INT64_MIN};
  FOR_EACH (bad, negatives) {
    assert_fails(afc_top_k(a, *bad, 0, false).values, ARGUMENT, "k is -");
    assert_fails(afc_bincount(a, *bad), ARGUMENT, "length -");
    assert_fails(afc_histogram(a, *bad, 0, 1), ARGUMENT, "1 bin, not -");
  }
  assert_fails(afc_top_k(a, 4, 0, false).indices, ARGUMENT, "k is 4");
  assert_fails(afc_histogram(a, 0, 0, 1), ARGUMENT, "1 bin, not 0");
  const double ranges[][2] = {{1, 0}, {0, NAN}, {-INFINITY, 0}, {-1e308, 1e308}};
  FOR_EACH (range, ranges)
    assert_fails(afc_histogram(a, 2, (*range)[0], (*range)[1]), ARGUMENT, "range");
  REFUSED(LIMIT, afc_bincount(a, INT64_MAX));
  REFUSED(LIMIT, afc_histogram(a, INT64_MAX, 0, 1));
  assert_i64(afc_bincount(a, 3), 1, 0, 2);
}

TEST(indices_and_masks_of_a_wrong_dtype_or_shape_are_named) {
  afc_array line = I32(1, 2, 3), pair = I32(0, 1), table = RESHAPE(line, 1, 3);
  assert_fails(afc_bincount(F32(1), 2), DTYPE, "f32");
  assert_fails(PUT(line, F32(1), afc_int(1), ADD), DTYPE, "f32");
  assert_fails(PUT(line, pair, F32(1), ADD), DTYPE, "f32");
  assert_fails(afc_take_along_axis(line, F32(1), 0, AFC_BORDER_WRAP), DTYPE, "f32");
  assert_fails(PUT(line, pair, line, ADD), SHAPE, "(3,)");
  assert_fails(afc_take_along_axis(table, pair, 1, AFC_BORDER_WRAP), SHAPE, "(2,)");
  assert_fails(afc_linear_recurrence(line, pair, 0), SHAPE, "(2,)");
  assert_fails(afc_searchsorted(table, pair, false), SHAPE, "(1, 3)");
  assert_fails(afc_extract(line, table), SHAPE, "(1, 3)");
  assert_fails(afc_compress(pair, table, 1), SHAPE, "(2,)");
  assert_fails(afc_compress(table, table, 1), SHAPE, "(1, 3)");
}

TEST(products_quote_their_shapes_and_subscripts) {
  afc_array a = afc_ones(context, AFC_F32, AFC_DIMS(2, 3));
  assert_fails(afc_matmul(a, a), SHAPE, "(2, 3) and (2, 3) do not multiply: 3 columns meet 2 rows");
  assert_fails(afc_matmul(a, total(a)), SHAPE, "(2, 3) and ()");
  assert_fails(afc_matmul(RESHAPE(a, 2, 3, 1), RESHAPE(a, 6, 1, 1)), SHAPE,
               "batches of shapes (2, 3, 1) and (6, 1, 1)");
  assert_fails(afc_einsum(NULL, AFC_ARRAYS(a)), ARGUMENT, "NULL");
  assert_fails(afc_einsum("ij,j?", AFC_ARRAYS(a, a)), ARGUMENT,
               "in \"ij,j?\", \"?\" at character 4");
  assert_fails(afc_einsum("ij,jk", AFC_ARRAYS(a, a)), SHAPE,
               "'j' is 2 in array 1, of shape (2, 3), but was 3");
  assert_fails(afc_einsum("ij,jk", AFC_ARRAYS(a)), ARGUMENT, "for 2 arrays, not for 1");
  assert_fails(afc_einsum("ijk", AFC_ARRAYS(a)), SHAPE, "3 subscripts, but its shape is (2, 3)");
  assert_fails(afc_einsum("ij->k", AFC_ARRAYS(a)), ARGUMENT, "'k' is in no array");
}

TEST(transforms_and_factorizations_name_what_they_cannot_take) {
  afc_array a = afc_ones(context, AFC_F32, AFC_DIMS(2, 3)),
            square = afc_eye(context, 3, 3, AFC_F32);
  assert_transforms_refuse(a, AFC_DIMS(2), AFC_ERROR_ARGUMENT, "axis 2");
  assert_fails(afc_rfft(afc_astype(a, AFC_C64), AFC_ALL_AXES), DTYPE, "not c64");
  assert_fails(afc_irfft(a, AFC_ALL_AXES, -1), ARGUMENT, "length -1");
  assert_fails(afc_irfft(a, AFC_ALL_AXES, INT64_MAX), LIMIT, "2^56");
  assert_fails(afc_fftfreq(context, 4, 1, AFC_I32), DTYPE, "not i32");
  assert_fails(afc_fftfreq(context, 0, 1, AFC_F32), ARGUMENT, "length 0");
  assert_fails(afc_rfftfreq(context, 4, 0, AFC_F32), ARGUMENT, "spacing is 0");
  assert_square_functions_refuse(a, AFC_ERROR_SHAPE,
                                 "square matrices in the last two axes, not shape (2, 3)");
  assert_factorizations_refuse(F32(1), AFC_ERROR_SHAPE, "(1,)");
  assert_factorizations_refuse(afc_astype(square, AFC_F16), AFC_ERROR_DTYPE, "f16");
  assert_fails(afc_solve(square, a), SHAPE, "3 rows, not shape (2, 3)");
}

TEST(extreme_slices_and_shifts_are_no_error) {
  afc_array a = I32(1, 2, 3);
  assert_i32(SLICE(a, {INT64_MIN + 1, INT64_MAX, INT64_MAX}), 1);
  assert_i32(SLICE(a, {INT64_MAX, INT64_MIN + 1, INT64_MIN + 1}), 3);
  assert_i32(afc_roll(a, INT64_MIN, 0), 3, 1, 2);
}

/* ---- Limits ---- */

TEST(no_operation_grows_past_the_limits) {
  afc_array largest = afc_ones(context, AFC_F64, AFC_DIMS(1LL << 56));
  assert_ok(largest);
  REFUSED(LIMIT, afc_tile(largest, AFC_DIMS(256)));
  REFUSED(LIMIT, afc_repeat(largest, INT64_MAX, 0));
  REFUSED(LIMIT, afc_add(largest, afc_expand_dims(largest, 1)));
  REFUSED(LIMIT, afc_concat(AFC_ARRAYS(largest, largest), 0));
  REFUSED(LIMIT, afc_stack(AFC_ARRAYS(largest, largest), 0));
  REFUSED(LIMIT, afc_pad(largest, AFC_DIMS(INT64_MAX), AFC_DIMS(INT64_MAX), afc_int(0)));
  REFUSED(LIMIT, afc_cumulative_sum(largest, 0, true));
  REFUSED(LIMIT, afc_linear_recurrence(largest, afc_expand_dims(largest, 1), 0));
  REFUSED(LIMIT, afc_quantile(largest, largest, AFC_NO_DIMS, false));
  REFUSED(LIMIT, afc_eye(context, INT64_MAX, 2, AFC_F32));
  REFUSED(LIMIT, afc_arange(context, 0, INFINITY, 1, AFC_F32));

  afc_array deepest =
      afc_ones(context, AFC_I32, AFC_DIMS(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1));
  REFUSED(LIMIT, afc_expand_dims(deepest, 0));
  REFUSED(LIMIT, afc_stack(AFC_ARRAYS(deepest), 0));
  REFUSED(LIMIT, afc_take(deepest, deepest, 0, AFC_BORDER_WRAP));
  REFUSED(LIMIT, afc_put(deepest, deepest, afc_int(1), 0, AFC_BORDER_WRAP, AFC_COMBINE_ADD));
  REFUSED(LIMIT, afc_quantile(deepest, deepest, AFC_DIMS(0), false));

  assert_int_not_equal(afc_eval(largest), AFC_OK); /* a GPU's grid is the first limit it meets */
  REFUSED(MEMORY, afc_eval(SLICE(largest, {0, 1LL << 39, 1})));
  assert_counter(BYTES_RESERVED, 0);
  assert_array(afc_index(largest, -1, 0), AFC_F64, 1);
}

TEST(threads_and_contexts_have_limits) {
  assert_ok(afc_set_option(context, AFC_OPTION_THREADS, 1024));
  assert_int_not_equal(afc_set_option(context, AFC_OPTION_THREADS, 1025), AFC_OK);
  assert_contains(afc_last_error(), "1024");

  afc_context *others[4096 - 1];
  FOR_EACH (other, others)
    assert_non_null(*other = afc_open("cpu"));
  afc_context *excess = afc_open("cpu");
  FOR_EACH (other, others)
    afc_close(*other);
  assert_null(excess);
  assert_contains(afc_last_error(), "4096");
  open_context(NULL);
}

TEST(diagonals_differences_and_random_integers_check_their_arguments) {
  afc_array line = I32(1, 2);
  REFUSED(SHAPE, afc_diagonal(line, 0));
  REFUSED(SHAPE, afc_tril(total(line), 0));
  REFUSED(ARGUMENT, afc_moveaxis(line, 0, 1));
  REFUSED(ARGUMENT, afc_diff(line, -1, 0));
  REFUSED(ARGUMENT, afc_diff(line, 1, 1));
  REFUSED(ARGUMENT, afc_random_integers(context, 1, 3, 3, AFC_I32, AFC_DIMS(2)));
  REFUSED(DTYPE, afc_random_integers(context, 1, 0, 257, AFC_U8, AFC_DIMS(2)));
  REFUSED(DTYPE, afc_random_integers(context, 1, 0, 2, AFC_F32, AFC_DIMS(2)));
  REFUSED(SHAPE, afc_random_integers(context, 1, 0, 2, AFC_I32, AFC_DIMS(-2)));
  REFUSED(ARGUMENT, afc_profile_start(NULL));
}

/* ---- Functions and loops ---- */

static void assert_function_refused(afc_function bad, afc_status expected, const char *cause) {
  afc_array good = I32(1), result;
  REFUSES(afc_function_check(bad))
  REFUSES(afc_function_release(bad))
  REFUSES(afc_call(bad, 1, &result, AFC_ARRAYS(good)))
  REFUSES(afc_iterate(bad, (afc_loop){.steps = 1}, 1, &result, AFC_ARRAYS(good)))
  assert_int_equal(afc_check(result), expected);
}

TEST(a_function_that_is_zeroed_released_failed_or_closed_is_refused) {
  afc_array a = I32(1);
  afc_function released = identity(a), orphan = identity(a);
  assert_ok(afc_function_release(released));
  assert_function_refused(released, AFC_ERROR_HANDLE, "the function was released");
  assert_function_refused((afc_function){0}, AFC_ERROR_HANDLE, NULL);
  assert_function_refused((afc_function){{a.opaque[0], a.opaque[1]}}, AFC_ERROR_HANDLE, NULL);
  REFUSED(HANDLE, afc_eval((afc_array){{orphan.opaque[0], orphan.opaque[1]}}));
  assert_function_refused(afc_compile(AFC_ARRAYS(a), AFC_ARRAYS(a)), AFC_ERROR_ARGUMENT,
                          "afc_compile: ");
  open_context(NULL);
  assert_function_refused(orphan, AFC_ERROR_HANDLE, "context is closed");
}

TEST(what_depends_on_a_placeholder_has_no_values) {
  afc_array bad = afc_negative(afc_placeholder(context, AFC_F64, AFC_DIMS(1))),
            window = guarded(ARRAY(AFC_F64, 1));
  afc_status expected = AFC_ERROR_ARGUMENT;
  const char *cause = "depends on a placeholder";
  double item;
  REFUSES(afc_eval(bad))
  REFUSES(afc_eval_many(AFC_ARRAYS(window, bad)))
  REFUSES(afc_eval_into(window, bad))
  REFUSES(afc_to_host(bad, &item, sizeof item))
  REFUSES(afc_item(bad, &item))
  REFUSES(afc_copy(context, bad))
  REFUSES(afc_print(bad, stdout))
  REFUSES(afc_explain(bad, NULL, stdout))
  REFUSES(afc_save(bad, scratch_path("never.npy")))
  REFUSES(afc_flatnonzero(bad))
  REFUSES(afc_extract(bad, window))
  REFUSES(afc_extract(window, bad))
  REFUSES(afc_unique(bad).counts)
  GIVES(NULL, afc_data(bad))
  GIVES(NULL, afc_to_dlpack(bad))
}

TEST(a_function_names_what_it_cannot_be_made_of) {
  afc_array x = afc_placeholder(context, AFC_F32, AFC_DIMS(2)),
            y = afc_placeholder(context, AFC_I8, AFC_DIMS(2));
  assert_fails(afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(afc_add(x, y))), ARGUMENT,
               "placeholder of i8 and shape (2,) that is not listed");
  assert_fails(afc_compile(AFC_ARRAYS(x, x), AFC_ARRAYS(x)), ARGUMENT,
               "placeholder 2 is listed twice");
  assert_fails(afc_compile(AFC_ARRAYS(afc_exp(x)), AFC_ARRAYS(x)), ARGUMENT,
               "not from afc_placeholder");
  assert_fails(afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(afc_int(1))), ARGUMENT, "not a literal");
  assert_fails(afc_compile(AFC_ARRAYS(x), 0, NULL), ARGUMENT, "results is empty");
  assert_fails(afc_compile(1, NULL, AFC_ARRAYS(x)), ARGUMENT, "NULL");
  assert_fails(afc_compile(SIZE_MAX, &x, AFC_ARRAYS(x)), LIMIT, "at most 16384");
  assert_fails(afc_placeholder(context, (afc_dtype)99, AFC_DIMS(2)), ARGUMENT, "99");
  assert_fails(afc_placeholder(context, AFC_F32, AFC_DIMS(-2)), SHAPE, "-2");
  afc_function f = identity(x);
  for (int depth = 0; depth < 8; depth++) {
    assert_ok(afc_iterate(f, (afc_loop){2, .carried = 1}, 1, &y, AFC_ARRAYS(x)));
    f = afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(y));
  }
  assert_fails(f, LIMIT, "loops nest at most 8 deep");
}

TEST(calls_and_loops_name_what_does_not_fit) {
  afc_array x = afc_placeholder(context, AFC_I8, AFC_DIMS(2)),
            s = afc_placeholder(context, AFC_I8, AFC_NO_DIMS);
  afc_array a = ARRAY(AFC_I8, 1, 2), one = afc_int(1), y[2];
  afc_function f = afc_compile(AFC_ARRAYS(x, s), AFC_ARRAYS(afc_add(x, s), afc_less(x, s)));
  assert_fails(afc_call(f, 2, y, AFC_ARRAYS(a)), ARGUMENT, "takes 2 arguments, not 1");
  assert_fails(afc_call(f, 1, y, AFC_ARRAYS(a, one)), ARGUMENT, "has 2 results, not 1");
  assert_fails(afc_call(f, 2, NULL, AFC_ARRAYS(a, one)), ARGUMENT, "NULL");
  assert_fails(afc_call(f, 2, y, 2, NULL), ARGUMENT, "NULL");
  assert_fails(afc_call(f, 2, y, AFC_ARRAYS(I32(1, 2), one)), DTYPE,
               "argument 1 is i32, but its placeholder is i8");
  assert_fails(afc_call(f, 2, y, AFC_ARRAYS(a, a)), SHAPE, "argument 2 has shape (2,)");
  assert_fails(afc_call(f, 2, y, AFC_ARRAYS(one, one)), SHAPE, "argument 1 is a literal");
  assert_fails(afc_call(f, 2, y, AFC_ARRAYS(a, afc_int(300))), DTYPE, "argument 2: ");
  assert_fails(afc_call(f, 2, y, AFC_ARRAYS(a, afc_float(0.5))), DTYPE, "argument 2: ");
#define ITERATE(f, ...) afc_iterate(f, (afc_loop){.steps = __VA_ARGS__}, 2, y, AFC_ARRAYS(a, one))
  assert_fails(ITERATE(f, -1), ARGUMENT, "needs a bound");
  assert_fails(ITERATE(f, 3, 2), DTYPE,
               "carried result 2 is bool of shape (2,), but its argument is i8 of shape ()");
  assert_fails(ITERATE(f, 3, 1, SIZE_MAX), ARGUMENT, "more than the body's 2");
  assert_fails(ITERATE(f, 3, 0, .until = true), ARGUMENT, "one test, but it has 2 results");
  assert_fails(ITERATE(f, 3, 1, 1), SHAPE, "argument 2 is a literal");
  assert_fails(afc_iterate(f, (afc_loop){3, 1, .sliced = 1}, 2, y, AFC_ARRAYS(a, a)), SHAPE,
               "for each of 3 steps");
  assert_fails(ITERATE(f, INT64_MAX, 1), LIMIT, "2^56");
  assert_fails(ITERATE(afc_compile(AFC_ARRAYS(x, s), AFC_ARRAYS(x, x)), 3, 1, .until = true), DTYPE,
               "must be bool, not i8");
  afc_function wide = afc_compile(AFC_ARRAYS(x, s), AFC_ARRAYS(x, afc_less(RESHAPE(x, 2, 1), x)));
  assert_fails(ITERATE(wide, 3, 1, .until = true), SHAPE, "does not broadcast");
  assert_fails(y[1], SHAPE, "does not broadcast");
  assert_array(a, AFC_I8, 1, 2);
}
