/* The schedules with a reduction against plain loops, at awkward sizes, reading and writing guarded
 * memory. Rows of a table take the two index widths by turns. A schedule of NULL lies near a
 * threshold, and may be any. */
#include "support/expressions.h"

static double reduce_plainly(reduction *reduce, const double *values, int64_t count) {
  double sum = 0, squares = 0;
  int64_t lowest = 0, highest = 0;
  for (int64_t k = 0; k < count; k++) {
    sum += values[k];
    squares += values[k] * values[k];
    lowest = values[k] < values[lowest] ? k : lowest;
    highest = values[k] > values[highest] ? k : highest;
  }
  const struct {
    reduction *reduce;
    double result;
  } results[] = {{afc_sum, sum},
                 {afc_mean, sum / count},
                 {variance, (squares - sum * sum / count) / count},
                 {afc_min, values[lowest]},
                 {afc_max, values[highest]},
                 {afc_all, values[lowest] > 0},
                 {afc_argmin, lowest},
                 {afc_argmax, highest}};
  FOR_EACH (row, results)
    if (row->reduce == reduce)
      return row->result;
  return NAN;
}

static afc_array run(const char *schedule, ptrdiff_t row, afc_array a) {
  describe_case(format_text("row %td", row));
  set_option(INDEX_BITS, row % 2 ? 64 : 32);
  if (schedule)
    assert_schedule(a, schedule);
  return written(a);
}

/* ---- The middle axis of (outer, length, inner) ---- */

typedef struct axis_case {
  const char *schedule;
  reduction *reduce;
  afc_dtype dtype;
  int64_t outer, length, inner;
} axis_case;

static double reduce_axis(const axis_case *c, double *line, int64_t i) {
  for (int64_t k = 0; k < c->length; k++)
    line[k] = sample(1, (i / c->inner * c->length + k) * c->inner + i % c->inner);
  return reduce_plainly(c->reduce, line, c->length);
}

static void check_axis_cases(size_t count, const axis_case *cases) {
  for (const axis_case *c = cases; c < cases + count; c++) {
    afc_array x = guarded(samples(c->dtype, 1, AFC_DIMS(c->outer, c->length, c->inner)));
    afc_array result = run(c->schedule, c - cases, c->reduce(x, AFC_DIMS(1), false));
    double *line = temporary(c->length * sizeof *line);
    assert_each_near(result, afc_dtype_of(result) == AFC_F32 ? 2e-7 : 1e-12,
                     reduce_axis(c, line, i));
  }
}

TEST(rows) {
  const char *short_rows = on_gpu() ? "rows" : "columns"; /* a CPU's lanes take a row each */
  const axis_case cases[] = {
      {"elementwise", afc_sum, AFC_F32, 1001, 2, 1}, {"elementwise", afc_argmax, AFC_I8, 77, 4, 1},
      {short_rows, afc_sum, AFC_F32, 1001, 5, 1},    {short_rows, afc_max, AFC_F16, 130, 31, 1},
      {"rows", afc_all, AFC_I16, 67, 100, 1},        {"rows", variance, AFC_F64, 35, 257, 1},
      {"rows", afc_argmin, AFC_F32, 9, 1024, 1},     {"rows", afc_sum, AFC_U8, 5, 4099, 1},
      {NULL, afc_mean, AFC_F32, 3, 8193, 1}};
  check_axis_cases(COUNT_OF(cases), cases);
}

TEST(split_rows) {
  const axis_case cases[] = {{"rows split", afc_sum, AFC_F32, 1, 300007, 1},
                             {"rows split", afc_argmax, AFC_BF16, 1, 262144, 1},
                             {"rows split", variance, AFC_F64, 3, 150001, 1},
                             {"rows split", afc_sum, AFC_I8, 2, 200003, 1}};
  check_axis_cases(COUNT_OF(cases), cases);
}

TEST(columns) {
  const axis_case cases[] = {
      {"elementwise", afc_min, AFC_F32, 5, 3, 67},  {"columns", afc_sum, AFC_F32, 1, 5, 1001},
      {"columns", afc_argmax, AFC_F16, 1, 67, 130}, {"columns", afc_sum, AFC_U8, 3, 33, 257},
      {"columns", variance, AFC_F64, 7, 19, 33},    {NULL, afc_max, AFC_F32, 2, 129, 64},
      {NULL, afc_sum, AFC_I32, 11, 300, 3}};
  check_axis_cases(COUNT_OF(cases), cases);
}

TEST(split_columns) {
  const axis_case cases[] = {{"columns split", afc_sum, AFC_F32, 1, 20011, 17},
                             {"columns split", afc_argmin, AFC_I32, 1, 16384, 32},
                             {NULL, variance, AFC_F64, 2, 70001, 2}};
  check_axis_cases(COUNT_OF(cases), cases);
}

TEST(long_wide_columns_are_read_in_several_streams) {
  if (on_gpu())
    skip();
  const axis_case cases[] = {{"columns split", afc_sum, AFC_F32, 1, 2051, 8500},
                             {"columns split", afc_argmax, AFC_I8, 2, 2049, 2049}};
  check_axis_cases(COUNT_OF(cases), cases);
  afc_array x = samples(AFC_I8, 1, AFC_DIMS(2049, 2049));
  assert_contains(explanation(afc_sum(x, AFC_DIMS(0), false), NULL), "#define STREAMS 4");
}

/* Prefetches reach past the input's end, where a load would meet the guard. */
TEST(a_large_input_is_prefetched) {
  if (on_gpu())
    skip();
  enum { ROWS = 901, COLUMNS = 9563 }; /* blocks and strips both end short */
  afc_array x = guarded(samples(AFC_F64, 1, AFC_DIMS(ROWS, COLUMNS)));
  for (int axis = 0; axis < 2; axis++) {
    axis_case c = {
        NULL, afc_sum, AFC_F64, axis ? ROWS : 1, axis ? COLUMNS : ROWS, axis ? 1 : COLUMNS};
    double *line = temporary(c.length * sizeof *line);
    afc_array sums = afc_sum(x, AFC_DIMS(axis), false);
    if (axis == 0) /* along rows, it depends on the processor */
      assert_contains(explanation(sums, NULL), ", prefetching");
    assert_each(run(NULL, axis, sums), reduce_axis(&c, line, i));
    c.reduce = afc_argmax;
    assert_each(written(afc_argmax(afc_exp(x), AFC_DIMS(axis), false)), reduce_axis(&c, line, i));
  }
  afc_array few_rows = afc_sum(SLICE(x, {0, 100, 1}), AFC_DIMS(0), false);
  assert_null(strstr(explanation(few_rows, NULL), ", prefetching"));
}

TEST(axes_that_are_not_neighbours) {
  enum { A = 7, B = 5, C = 33, D = 3 };
  afc_array x = guarded(samples(AFC_I32, 1, AFC_DIMS(A, B, C, D)));
  double even[B * D] = {0}, odd[A * C] = {0};
  for (int i = 0; i < A * B * C * D; i++) {
    even[i / (C * D) % B * D + i % D] += sample(1, i);
    odd[i / (B * C * D) * C + i / D % C] += sample(1, i);
  }
  assert_each(written(afc_sum(x, AFC_DIMS(0, 2), true)), even[i]);
  assert_each(written(afc_sum(x, AFC_DIMS(-1, 1), false)), odd[i]);
}

/* ---- Rows with consumers ---- */

enum { IN_ROWS, READS_COLUMNS, WRITES_COLUMNS, IN_COLUMNS = READS_COLUMNS | WRITES_COLUMNS };

typedef struct resident_case {
  const char *schedule;
  afc_array (*function)(afc_array);
  afc_dtype dtype;
  int64_t rows, length;
  int layout; /* which of the input and the result hold each row as a column */
} resident_case;

static int64_t position_in(const resident_case *c, bool as_columns, int64_t row, int64_t k) {
  return as_columns ? k * c->rows + row : row * c->length + k;
}

/* Its reductions have states of 1, 4, 8 or 16, and 32 bytes, and each waits for the one before. */
static afc_array four_in_turn(afc_array x) {
  afc_dims last = AFC_DIMS(-1);
  afc_array y = afc_add(x, afc_any(afc_greater(x, afc_int(100)), last, true));
  y = afc_subtract(y, afc_max(y, last, true));
  y = afc_add(y, afc_astype(afc_argmin(y, last, true), afc_dtype_of(x)));
  return afc_add(y, variance(y, last, true));
}

static void check_resident_row(const resident_case *c, int64_t row, const long double *found) {
  double *x = temporary(c->length * sizeof *x), exponentials = 0;
  for (int64_t k = 0; k < c->length; k++) {
    x[k] = sample(1, position_in(c, c->layout & READS_COLUMNS, row, k)) / 32;
    exponentials += exp(x[k]);
  }
  if (c->function == log_sum_exp) {
    check_element(HERE, row, found[row], log(exponentials), 2e-6);
    return;
  }
  double mean = reduce_plainly(afc_mean, x, c->length);
  double squares = reduce_plainly(variance, x, c->length);
  double shift = reduce_plainly(afc_argmin, x, c->length) - reduce_plainly(afc_max, x, c->length);
  for (int64_t k = 0; k < c->length; k++) {
    int64_t i = position_in(c, c->layout & WRITES_COLUMNS, row, k);
    if (c->function == softmax)
      check_element(HERE, i, found[i] * exponentials, exp(x[k]), 1e-5);
    else if (c->function == layer_norm)
      check_element(HERE, i, found[i], (x[k] - mean) / sqrt(squares + 1e-5), 1e-5);
    else
      check_element(HERE, i, found[i], x[k] + shift + squares, 1e-5);
  }
}

static void check_resident_cases(size_t count, const resident_case *cases) {
  for (const resident_case *c = cases; c < cases + count; c++) {
    afc_array x =
        c->layout & READS_COLUMNS
            ? afc_matrix_transpose(guarded(samples(c->dtype, 1, AFC_DIMS(c->length, c->rows))))
            : guarded(samples(c->dtype, 1, AFC_DIMS(c->rows, c->length)));
    afc_array result = c->function(afc_multiply(x, afc_float(1.0 / 32)));
    result = c->layout & WRITES_COLUMNS ? afc_matrix_transpose(result) : result;
    const long double *found = values_of(run(c->schedule, c - cases, result));
    for (int64_t row = 0; row < c->rows; row++)
      check_resident_row(c, row, found);
  }
}

TEST(resident_rows) {
  const resident_case cases[] = {{"resident", softmax, AFC_F32, 301, 5, IN_ROWS},
                                 {"resident", layer_norm, AFC_F32, 67, 33, IN_ROWS},
                                 {"resident", softmax, AFC_F64, 35, 128, IN_ROWS},
                                 {"resident", log_sum_exp, AFC_F32, 9, 1000, IN_ROWS},
                                 {"resident", layer_norm, AFC_F32, 5, 1025, IN_ROWS},
                                 {"resident", softmax, AFC_F32, 3, 4099, IN_ROWS},
                                 {"resident", layer_norm, AFC_F32, 2, 16384, IN_ROWS},
                                 {NULL, softmax, AFC_F32, 2, 16385, IN_ROWS}};
  check_resident_cases(COUNT_OF(cases), cases);
}

TEST(resident_columns) {
  const char *schedule = on_gpu() ? "resident" : NULL;
  const resident_case cases[] = {{schedule, softmax, AFC_F32, 701, 100, IN_COLUMNS},
                                 {schedule, layer_norm, AFC_F32, 200, 2048, IN_COLUMNS},
                                 {schedule, softmax, AFC_F32, 523, 132, READS_COLUMNS},
                                 {schedule, layer_norm, AFC_F64, 68, 1000, WRITES_COLUMNS}};
  check_resident_cases(COUNT_OF(cases), cases);
}

static bool has_clusters(void) {
  const char *card = strstr(afc_description(context), "sm_");
  char *rest;
  return on_gpu() && strtol(card + 3, &rest, 10) >= 90 && strtol(rest + 1, NULL, 10) >= 32;
}

TEST(resident_in_clusters) {
  const char *schedule = has_clusters() ? "resident" : NULL;
  const resident_case cases[] = {{schedule, softmax, AFC_F32, 3, 16385, IN_ROWS},
                                 {schedule, four_in_turn, AFC_F64, 2, 40001, IN_ROWS},
                                 {schedule, log_sum_exp, AFC_F32, 2, 50257, IN_ROWS},
                                 {schedule, layer_norm, AFC_F32, 1, 131072, IN_ROWS},
                                 {NULL, softmax, AFC_F32, 1, 131073, IN_ROWS},
                                 {schedule, softmax, AFC_F32, 37, 1793, IN_COLUMNS},
                                 {schedule, four_in_turn, AFC_F32, 216, 4096, IN_COLUMNS},
                                 {schedule, layer_norm, AFC_F32, 19, 5000, READS_COLUMNS},
                                 {schedule, softmax, AFC_F32, 24, 16384, WRITES_COLUMNS}};
  check_resident_cases(COUNT_OF(cases), cases);
}

/* ---- Contractions ---- */

typedef struct contraction_case {
  const char *schedule;
  reduction *reduce;
  afc_array (*combine)(afc_array, afc_array);
  afc_dtype dtype;
  int64_t batch, m, k, n;
  bool transposed; /* both inputs are stored with their last two axes swapped */
} contraction_case;

static afc_array operand(const contraction_case *c, int seed, int64_t rows, int64_t columns) {
  if (c->transposed)
    return afc_matrix_transpose(
        guarded(samples(c->dtype, seed, AFC_DIMS(c->batch, columns, rows))));
  return guarded(samples(c->dtype, seed, AFC_DIMS(c->batch, rows, columns)));
}

static double contract_plainly(const contraction_case *c, double *line, int64_t position) {
  int64_t batch = position / (c->m * c->n), i = position / c->n % c->m, j = position % c->n;
  for (int64_t k = 0; k < c->k; k++) {
    double a = sample(1, batch * c->m * c->k + (c->transposed ? k * c->m + i : i * c->k + k));
    double b = sample(2, batch * c->k * c->n + (c->transposed ? j * c->k + k : k * c->n + j));
    line[k] = c->combine == afc_add ? a + b : a * b;
  }
  return reduce_plainly(c->reduce, line, c->k);
}

static afc_array contraction_of(const contraction_case *c) {
  return contract(c->reduce, c->combine, operand(c, 1, c->m, c->k), operand(c, 2, c->k, c->n));
}

static void check_contraction(const contraction_case *c, ptrdiff_t row) {
  double *line = temporary(c->k * sizeof *line);
  assert_each(run(c->schedule, row, contraction_of(c)), contract_plainly(c, line, i));
}

TEST(contractions) {
  const contraction_case cases[] = {
      {NULL, afc_max, afc_add, AFC_F32, 1, 31, 9, 40, false},
      {"contraction", afc_max, afc_add, AFC_F32, 1, 32, 5, 33, false},
      {"contraction", afc_min, afc_add, AFC_F32, 1, 130, 35, 259, false},
      {"contraction", afc_sum, afc_multiply, AFC_F32, 3, 65, 17, 47, true},
      {"contraction", afc_argmin, afc_add, AFC_I32, 1, 64, 32, 128, true},
      {"contraction", afc_sum, afc_multiply, AFC_F64, 1, 33, 300, 67, false},
      {"contraction", afc_max, afc_add, AFC_BF16, 2, 40, 21, 70, false}};
  FOR_EACH (c, cases)
    check_contraction(c, c - cases);
}

TEST(thin_contractions) {
  const contraction_case cases[] = {{NULL, afc_sum, afc_multiply, AFC_F32, 1, 2, 256, 256, false},
                                    {NULL, afc_sum, afc_multiply, AFC_F32, 1, 19, 700, 1027, false},
                                    {NULL, afc_sum, afc_multiply, AFC_F64, 1, 5, 1300, 260, false},
                                    {NULL, afc_argmin, afc_add, AFC_I16, 1, 8, 528, 300, false},
                                    {NULL, afc_max, afc_add, AFC_F16, 2, 3, 256, 258, false}};
  FOR_EACH (c, cases) {
    check_contraction(c, c - cases);
    if (on_gpu())
      assert_contains(explanation(contraction_of(c), NULL), "schedule: thin");
  }
}
