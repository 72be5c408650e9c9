/* afc_explain, which also puts every schedule and operation through the real NVRTC with no GPU. */
#include "support/expressions.h"

static const char *const targets[] = {"sm_75", "sm_90"};

/* A window has a shape but needs no memory until it is read. */
static afc_array input(afc_dtype dtype, afc_dims shape) {
  static _Alignas(256) char memory[2][256];
  static int turn;
  return afc_wrap_const(context, memory[turn++ % 2], dtype, shape, NULL);
}

static void assert_compiles(afc_array a, const char *schedule) {
  FOR_EACH (target, targets) {
    const char *text = explanation(a, *target);
    check_schedule(HERE, text, schedule);
    assert_contains(text, "  registers: ");
    assert_between(strtol(strstr(text, "  registers: ") + strlen("  registers: "), NULL, 10), 4,
                   255);
  }
}

TEST(the_report_describes_each_kernel_and_runs_none) {
  afc_array sum = afc_add(samples(AFC_F32, 1, AFC_DIMS(10, 8)), samples(AFC_F32, 2, AFC_DIMS(8)));
  const char *text = explanation(sum, NULL);
  const char *parts[] = {"kernel 1 of 1: ", "\n  schedule: elementwise", "\n  index bits: 32\n",
                         "\n  bytes moved: 672\n", "\n  source:\n"};
  FOR_EACH (part, parts)
    assert_contains(text, *part);
  assert_int_equal(count_of_text(text, "  registers: "), on_gpu());
  set_option(INDEX_BITS, 64);
  assert_contains(explanation(sum, NULL), "\n  index bits: 64\n");
  assert_counter(LAUNCHES, 0);
  assert_counter(BYTES_PEAK, 352);
  assert_null(strstr(explanation(evaluated(sum), NULL), "schedule"));
}

TEST(explaining_does_not_change_the_plan_of_later_work) {
  afc_array x = samples(AFC_I32, 1, AFC_DIMS(4, 4));
  int64_t plans = 0;
  for (int explains = 0; explains < 2; explains++) {
    afc_array factor = x, other = x;
    for (int depth = 0; depth < 12; depth++) {
      factor = plus(factor, 1);
      other = depth < 8 ? plus(other, 1) : other;
    }
    afc_array product = afc_matmul(factor, x);
    assert_ok(afc_eval(factor));
    if (explains)
      explanation(product, NULL);
    plans = counter(PLANS);
    assert_ok(afc_eval(afc_add(other, plus(product, 1))));
  }
  assert_counter(PLANS, plans);
}

TEST(an_unknown_target_is_refused) {
  const char *names[] = {"", "x86", "sm_", "sm_90 --help"};
  FOR_EACH (name, names)
    assert_fails(afc_explain(plus(I32(1), 1), *name, stdout), ARGUMENT, "afc_explain");
  assert_int_not_equal(afc_explain(plus(I32(1), 1), "sm_11", stdout), AFC_OK);
  assert_contains(afc_last_error(), "sm_11");
}

TEST(nvrtc_compiles_every_schedule) {
  open_context("cpu");
  const afc_dtype dtypes[] = {AFC_F32, AFC_BF16, AFC_I64};
  FOR_EACH (dtype, dtypes) {
    describe_case(afc_dtype_name(*dtype));
    set_option(INDEX_BITS, *dtype == AFC_I64 ? 64 : 32);
    afc_array a = input(*dtype, AFC_DIMS(4096, 4096)), b = input(*dtype, AFC_DIMS(4096, 4096));
    reduction *reduce = *dtype == AFC_F32 ? afc_sum : *dtype == AFC_BF16 ? afc_argmax : variance;
    assert_compiles(afc_add(a, b), "elementwise");
    assert_compiles(neighbour_sum(a), "blocked");
    assert_compiles(afc_add(a, afc_matrix_transpose(b)), "transposed");
    assert_compiles(reduce(a, AFC_DIMS(1), false), "rows");
    assert_compiles(reduce(a, AFC_ALL_AXES, false), "rows split");
    assert_compiles(reduce(RESHAPE(a, 16, -1), AFC_DIMS(0), false), "columns");
    assert_compiles(reduce(RESHAPE(a, -1, 64), AFC_DIMS(0), false), "columns split");
    assert_compiles(softmax(a), "resident");
    assert_compiles(softmax(RESHAPE(a, -1, 16384)), "resident");
    assert_compiles(softmax(afc_matrix_transpose(RESHAPE(a, 2048, -1))), "resident");
    assert_compiles(contract(afc_max, afc_add, a, b), "contraction");
    afc_array tall = RESHAPE(a, -1, 32);
    assert_compiles(contract(afc_sum, afc_multiply, afc_matrix_transpose(tall), tall),
                    "contraction split");
  }
}

TEST(nvrtc_compiles_maps_and_thin_products) {
  open_context("cpu");
  afc_array a = input(AFC_F32, AFC_DIMS(1000, 1000));
  assert_compiles(
      afc_map("x: uint64_t n = llabs(abs(-2)) + isnan(NAN) + isinf(x) + isfinite(INFINITY); bool b "
              "= true;"
              "while (x < n) x += fdimf(x, M_PI) + tgamma(x) + fmaf(x, x, sinf(x)); return x + b;",
              AFC_F16, AFC_ARRAYS(a)),
      "elementwise");
  assert_fails(afc_explain(afc_map("x: x = 1;", AFC_F32, AFC_ARRAYS(a)), "sm_90", stdout), COMPILE,
               "non-void function");
  assert_compiles(afc_matmul(SLICE(a, {0, 5, 1}), input(AFC_I8, AFC_DIMS(1000, 4096))),
                  "thin split");
}

/* Each phase is compiled, and the steps end with the last. */
static void assert_phases_compile(afc_array a, const char *schedule, const char *method,
                                  int phases) {
  describe_case(method);
  FOR_EACH (target, targets) {
    const char *text = explanation(a, *target);
    assert_contains(text, method);
    assert_between(count_of_text(text, "  registers: "), phases, phases);
    assert_contains(text, format_text(". %s kernel: ", schedule));
    if (phases > 1)
      assert_contains(text, format_text("; phase %d of %d", phases, phases));
  }
}

TEST(nvrtc_compiles_scans) {
  open_context("cpu");
  afc_array a = input(AFC_F32, AFC_DIMS(4096, 4096));
  assert_phases_compile(afc_exp(cumsum(RESHAPE(a, -1, 8192), 1)), "row_scan", "whole rows a block",
                        1);
  assert_phases_compile(afc_max(cumsum(a, 1), AFC_DIMS(1), false), "chunked_scan", "in chunks", 1);
  afc_array sums = cumsum(RESHAPE(a, -1, 8192), 1);
  assert_phases_compile(afc_divide(sums, afc_max(sums, AFC_DIMS(1), true)), "resident_scan",
                        "teams of", 1);
  assert_phases_compile(cumsum(RESHAPE(a, 16, -1), 0), "column_scan", "teams of", 1);
  set_option(INDEX_BITS, 64);
  assert_phases_compile(afc_linear_recurrence(a, a, 1), "chunked_scan", "in chunks", 1);
  assert_phases_compile(cumsum(RESHAPE(a, -1), 0), "row_scan", "looking back", 1);
  assert_phases_compile(afc_cumulative_prod(RESHAPE(a, -1, 64), 0, false), "column_scan",
                        "totals of the splits", 2);
}

TEST(nvrtc_compiles_scatters) {
  open_context("cpu");
  afc_dims many = AFC_DIMS(1 << 20);
  afc_array at = input(AFC_I32, many), x = input(AFC_F32, many);
  afc_array few = afc_zeros(context, AFC_F32, AFC_DIMS(256));
  afc_array sparse = afc_zeros(context, AFC_F64, AFC_DIMS(1 << 24));
  assert_contains(explanation(afc_bincount(at, 256), NULL), "1. clear: ");
  assert_phases_compile(afc_bincount(at, 256), "scatter", "COUNT, all places cached", 1);
  assert_phases_compile(PUT(few, at, x, ADD), "scatter", "ADD_TO_BANDS, all places cached", 2);
  assert_phases_compile(PUT(afc_zeros(context, AFC_F64, AFC_DIMS(256)), at, x, ADD), "scatter",
                        "ADD_DIGITS, all places cached", 3);
  assert_phases_compile(PUT(afc_zeros(context, AFC_F16, many), at, x, MIN), "scatter",
                        "FIND_EXTREME, a slot for each place", 2);
  set_option(INDEX_BITS, 64);
  assert_phases_compile(PUT(sparse, at, x, REPLACE), "scatter", "WRITE_LAST, in a hash table", 3);
  set_option(FAST_MATH, 1);
  assert_phases_compile(PUT(few, at, x, ADD), "scatter", "ADD_FLOATS", 1);
}

TEST(nvrtc_compiles_sorts) {
  open_context("cpu");
  assert_phases_compile(afc_sort(input(AFC_F64, AFC_DIMS(99, 200)), 1, true), "sort", "merging", 1);
  assert_phases_compile(afc_sort(input(AFC_F32, AFC_DIMS(99, 1000)), 1, false), "sort",
                        "a row a block", 1);
  set_option(INDEX_BITS, 64);
  assert_phases_compile(afc_argsort(input(AFC_F16, AFC_DIMS(1 << 20)), 0, false), "sort", "a sweep",
                        3);
}

TEST(rows_too_long_for_a_block_take_a_cluster_from_sm_90) {
  open_context("cpu");
  afc_array rows = softmax(input(AFC_F32, AFC_DIMS(8, 131072)));
  afc_array columns = softmax(afc_matrix_transpose(input(AFC_F32, AFC_DIMS(16384, 64))));
  assert_contains(explanation(rows, "sm_90"), "kernel 1 of 1: ");
  assert_contains(explanation(columns, "sm_120"), "kernel 1 of 1: ");
  assert_null(strstr(explanation(rows, "sm_80"), "cluster"));
}

static afc_array centered(afc_array x) { return afc_subtract(x, afc_mean(x, AFC_DIMS(0), true)); }

static afc_array standardized(afc_array x) {
  return afc_divide(centered(x), deviation(x, AFC_DIMS(0), true));
}

TEST(many_reductions_down_held_columns_fit_in_shared_memory) {
  open_context("cpu");
  afc_dims shape = AFC_DIMS(4096, 1024);
  afc_array x = standardized(input(AFC_F16, shape)), y = input(AFC_F16, shape);
  assert_contains(explanation(afc_multiply(x, centered(y)), "sm_90"), "kernel 1 of 1: ");
  /* As one kernel this has too much code. */
  assert_contains(explanation(afc_multiply(x, standardized(y)), "sm_90"),
                  "kernel 2 of 2: afc_resident");
}

TEST(a_tile_does_not_break_up_the_runs_of_a_transpose) {
  open_context("cpu");
  afc_array tiled = afc_tile(input(AFC_F32, AFC_DIMS(25, 25)), AFC_DIMS(8, 8));
  afc_array sum = afc_add(afc_matrix_transpose(input(AFC_F32, AFC_DIMS(200, 200))), tiled);
  assert_contains(explanation(sum, "sm_90"), "#define WIDTH 4\n");
}

TEST(a_light_kernel_that_only_stores_writes_two_vectors_a_thread) {
  open_context("cpu");
  afc_dims shape = AFC_DIMS(1 << 20);
  assert_contains(explanation(afc_zeros(context, AFC_F32, shape), "sm_90"), "#define RUNS 2\n");
  afc_array heavy = afc_random_normal(context, 1, AFC_F32, shape);
  assert_contains(explanation(heavy, "sm_90"), "#define RUNS 1\n");
}

/* Folds a result into `all`, unless the operation does not take this dtype or leaves its kind. */
static afc_array include(afc_array all, afc_array result) {
  afc_dtype dtype = afc_dtype_of(all);
  if (afc_check(result) == AFC_ERROR_DTYPE || (dtype < AFC_F16 && afc_dtype_of(result) >= AFC_F16))
    return all;
  return afc_add(all, afc_astype(result, dtype));
}

static void assert_operations_compile(afc_dtype dtype) {
  describe_case(afc_dtype_name(dtype));
  afc_array a = input(dtype, AFC_DIMS(4096)), b = input(dtype, AFC_DIMS(4096));
  afc_array all = include(afc_clip(afc_where(a, a, b), a, b), afc_fma(a, b, a));
#define INCLUDE_UNARY(name) all = include(all, afc_##name(a));
#define INCLUDE_BINARY(name) all = include(all, afc_##name(a, b));
  UNARY_OPS(INCLUDE_UNARY)
  BINARY_OPS(INCLUDE_BINARY)
  for (afc_dtype other = AFC_BOOL; other <= AFC_F64; other++)
    all = afc_add(all, afc_astype(afc_astype(b, other), dtype));
  assert_compiles(all, "elementwise");
}

TEST(nvrtc_compiles_every_operation_on_integers) {
  open_context("cpu");
  set_option(SCALAR_ACCESS, 1); /* more lanes would only repeat the same code */
  for (afc_dtype dtype = AFC_BOOL; dtype <= AFC_U64; dtype++)
    assert_operations_compile(dtype);
}

TEST(nvrtc_compiles_every_operation_on_floats) {
  open_context("cpu");
  for (afc_dtype dtype = AFC_F16; dtype <= AFC_F64; dtype++) {
    set_option(SCALAR_ACCESS, afc_dtype_size(dtype) > 2); /* halves go in packed pairs */
    assert_operations_compile(dtype);
  }
  set_option(FAST_MATH, 1);
  assert_operations_compile(AFC_F32);
}

TEST(nvrtc_compiles_views_and_generators_in_every_index_form) {
  open_context("cpu");
  afc_array a = input(AFC_F32, AFC_DIMS(101, 33));
  afc_array padded = afc_pad(a, AFC_DIMS(0, 1), AFC_DIMS(0, 32), afc_int(0));
  afc_array mirrored = afc_pad_border(a, AFC_DIMS(0, 33), AFC_DIMS(0, 0), AFC_BORDER_REFLECT);
  afc_array taken = afc_take(a, input(AFC_I32, AFC_DIMS(66)), 1, AFC_BORDER_WRAP);
  afc_array all = afc_random_normal(context, 1, AFC_F32, AFC_DIMS(101, 66));
  afc_array views[] = {padded,
                       mirrored,
                       taken,
                       afc_tile(a, AFC_DIMS(2)),
                       afc_repeat(a, 2, 1),
                       afc_concat(AFC_ARRAYS(a, afc_flip(a, AFC_ALL_AXES)), 1)};
  FOR_EACH (view, views)
    all = afc_add(all, *view);
  for (int form = 0; form < 4; form++) {
    set_option(INDEX_BITS, form & 1 ? 64 : 32);
    set_option(PLAIN_DIVISION, form >> 1);
    assert_compiles(all, "elementwise");
  }
}
