/* Large arrays whose rows do not start on a vector's boundary, and transposed inputs of stencils.
 * Inputs and results are windows of their exact size, so that a step outside one is caught. */
#include "support/expressions.h"

typedef struct matrix {
  afc_dtype dtype;
  int64_t rows, columns;
  int64_t offset; /* of the first element from the start of its memory */
} matrix;

/* The stand-in is slow, so it takes the first row of each table. */
#define FOR_MATRICES(m, table)         \
  FOR_EACH (m, table)                  \
    if (m == (table) || !on_standin()) \
      FOR_PASSES (once, start_case(table, m))

static int start_case(const matrix *table, const matrix *m) {
  describe_case(format_text("%s %lld x %lld from %lld", afc_dtype_name(m->dtype),
                            (long long)m->rows, (long long)m->columns, (long long)m->offset));
  set_option(INDEX_BITS, (m - table) % 2 ? 64 : 32);
  return 1;
}

static afc_array window_on(const matrix *m) {
  afc_array memory = guarded(samples(m->dtype, 1, AFC_DIMS(m->offset + m->rows * m->columns)));
  return RESHAPE(SLICE(memory, {m->offset, AFC_OMIT, 1}), m->rows, m->columns);
}

static double at(const matrix *m, int64_t row, int64_t column) {
  return sample(1, m->offset + row * m->columns + column);
}

static int64_t clamped(int64_t i, int64_t length) {
  return i < 0 ? 0 : i < length ? i : length - 1;
}

static afc_array of(const char *text, afc_array x) { return afc_expr(text, AFC_ARRAYS(x)); }

static afc_array run(const char *on_a_gpu, afc_array a) {
  if (on_gpu())
    assert_schedule(a, on_a_gpu);
  return written(a);
}

TEST(runs_are_shifted_out_of_aligned_vectors) {
  const matrix cases[] = {
      {AFC_U8, 517, 2053, 3}, {AFC_F16, 1031, 1027, 1}, {AFC_U8, 1024, 1024, 9}};
  FOR_MATRICES(m, cases) {
    int64_t n = m->columns - 3;
    afc_array x = window_on(m), row = guarded(samples(m->dtype, 2, AFC_DIMS(n)));
    afc_array result =
        afc_expr("x, r: maximum(minimum(x[:, 3:], x[:, :1]), r)", AFC_ARRAYS(x, row));
    assert_each(run("elementwise", result),
                fmax(fmin(at(m, i / n, i % n + 3), at(m, i / n, 0)), sample(2, i % n)));
  }
}

TEST(a_part_of_each_row_is_written_and_no_more) {
  const matrix cases[] = {{AFC_U8, 701, 1501, 1},
                          {AFC_BF16, 2111, 499, 0},
                          {AFC_F16, 16411, 65, 0},
                          {AFC_F32, 1021, 1031, 1}};
  FOR_MATRICES(m, cases) {
    int64_t n = m->columns + 4;
    afc_array whole = guarded(samples(m->dtype, 2, AFC_DIMS(m->rows, n)));
    assert_ok(afc_eval_into(SLICE(whole, AFC_WHOLE, {3, -1, 1}), plus(window_on(m), 1)));
    assert_each(whole, i % n < 3 || i % n == n - 1 ? sample(2, i) : at(m, i / n, i % n - 3) + 1);
  }
}

static const char *const CORNERS = "x: p = pad(x, 1, mode='edge');"
                                   "maximum(maximum(p[:-2, :-2], p[2:, 1:-1]), "
                                   "minimum(p[1:-1, 2:], p[1:-1, 1:-1]))";

static double corners(const matrix *m, int64_t row, int64_t column, bool is_transposed) {
  double taps[4];
  const int steps[4][2] = {{-1, -1}, {1, 0}, {0, 1}, {0, 0}};
  for (int i = 0; i < 4; i++) {
    int64_t down = row + steps[i][0], across = column + steps[i][1];
    taps[i] = at(m, clamped(is_transposed ? across : down, m->rows),
                 clamped(is_transposed ? down : across, m->columns));
  }
  return fmax(fmax(taps[0], taps[1]), fmin(taps[2], taps[3]));
}

TEST(stencils_on_rows_of_any_length) {
  const matrix cases[] = {{AFC_U8, 503, 541, 1},  {AFC_F32, 523, 517, 0}, {AFC_F16, 2053, 131, 3},
                          {AFC_F64, 513, 515, 0}, {AFC_U8, 512, 528, 5},  {AFC_F32, 4099, 67, 1}};
  FOR_MATRICES(m, cases)
  assert_each(run("patches", of(CORNERS, window_on(m))),
              corners(m, i / m->columns, i % m->columns, false));
}

TEST(stencils_on_transposed_inputs) {
  const matrix cases[] = {{AFC_F32, 523, 517, 0},
                          {AFC_U8, 503, 541, 1},
                          {AFC_F16, 528, 512, 0},
                          {AFC_F64, 67, 4099, 1}};
  FOR_MATRICES(m, cases)
  assert_each(run("patches", of(CORNERS, afc_matrix_transpose(window_on(m)))),
              corners(m, i / m->rows, i % m->rows, true));
}

static double sum_of_row(const matrix *m, int64_t row) {
  double sum = 0;
  for (int64_t column = 0; column < m->columns; column++)
    sum += at(m, row, column);
  return sum;
}

static double *largest_of_each(const matrix *m, int axis) {
  double *largest = temporary(sizeof(double) * (size_t)(axis ? m->rows : m->columns));
  for (int64_t i = 0; i < m->rows * m->columns; i++) {
    double *own = largest + (axis ? i / m->columns : i % m->columns);
    *own = fmax(*own, sample(1, m->offset + i));
  }
  return largest;
}

TEST(reductions_of_rows_of_any_length) {
  const matrix cases[] = {
      {AFC_I8, 257, 4099, 5}, {AFC_F16, 1031, 1021, 0}, {AFC_F32, 1031, 1021, 1}};
  FOR_MATRICES(m, cases) {
    assert_each(written(of("x: sum(f32(x), 1)", window_on(m))), sum_of_row(m, i));
    const double *largest = largest_of_each(m, 0);
    if (m != cases)
      assert_each(written(of("x: max(x, 0)", window_on(m))), largest[i]);
  }
}

TEST(resident_rows_of_any_length) {
  const matrix cases[] = {{AFC_F16, 911, 1153, 1},
                          {AFC_F32, 911, 1153, 0},
                          {AFC_U8, 2099, 501, 0},
                          {AFC_BF16, 23, 50257, 0}};
  FOR_MATRICES(m, cases) {
    const double *largest = largest_of_each(m, 1);
    assert_each(written(of("x: max(x, 1, keepdims=True) - x", window_on(m))),
                largest[i / m->columns] - sample(1, m->offset + i));
  }
}

TEST(resident_columns_of_an_odd_number) {
  const matrix cases[] = {
      {AFC_F32, 131, 8009, 0}, {AFC_F32, 2053, 517, 1}, {AFC_F64, 1031, 1021, 0}};
  FOR_MATRICES(m, cases) {
    const double *largest = largest_of_each(m, 0);
    afc_array result = of("x: max(x, 0, keepdims=True) - x", window_on(m));
    if (on_gpu() && m == cases)
      assert_int_equal(count_of_text(explanation(result, NULL), "  schedule: "), 1);
    assert_each(written(result), largest[i % m->columns] - sample(1, m->offset + i));
  }
}

static double moved(const matrix *m, int64_t position, int64_t distance) {
  int64_t place = clamped(position + (distance & 3) * m->rows + distance, m->rows * m->columns);
  return at(m, place % m->rows, place / m->rows);
}

TEST(gathers_from_a_flattened_transpose) {
  const matrix cases[] = {{AFC_F32, 523, 517, 0}};
  FOR_MATRICES(m, cases) {
    afc_array moves = guarded(samples(AFC_I32, 2, AFC_DIMS(m->columns, m->rows)));
    const char *text = format_text("x, d: y = i32(arange(%lld))[:, None] + (d & 3);"
                                   "p = y * %lld + i32(arange(%lld)) + d;"
                                   "take(reshape(x.T, (-1,)), p, 0, mode='clip')",
                                   (long long)m->columns, (long long)m->rows, (long long)m->rows);
    afc_array result = run("patches", afc_expr(text, AFC_ARRAYS(window_on(m), moves)));
    assert_each(result, moved(m, i, (int64_t)sample(2, i)));
  }
}

TEST(a_sum_has_the_same_bits_at_any_address) {
  if (on_standin())
    skip();
  const char *const texts[] = {"x: sum(f32(x) * 0.1, 1)", "x: sum(f32(x) * 0.1, 0)",
                               "x: x - mean(f32(x) * 0.1, 1, keepdims=True)"};
  const matrix m = {AFC_F16, 1031, 1024, 3};
  FOR_EACH (text, texts) {
    afc_array shifted = window_on(&m);
    const long double *expected = values_of(of(*text, guarded(shifted)));
    assert_each(of(*text, shifted), expected[i]);
  }
}
