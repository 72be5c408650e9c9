/* The schedules without a reduction, at awkward sizes, reading and writing guarded memory. Rows of
 * a table take the two index widths by turns. */
#include "support/expressions.h"

typedef struct matrix_case {
  const char *schedule; /* NULL: near a threshold, so any */
  afc_dtype dtype;
  int64_t rows, columns;
} matrix_case;

static void start_case(const matrix_case *table, const matrix_case *c) {
  describe_case(format_text("%s %lld x %lld", afc_dtype_name(c->dtype), (long long)c->rows,
                            (long long)c->columns));
  set_option(INDEX_BITS, (c - table) % 2 ? 64 : 32);
}

static afc_array input(const matrix_case *c, int seed, afc_dims shape) {
  return guarded(samples(c->dtype, seed, shape));
}

static afc_array run(const char *schedule, afc_array a) {
  if (schedule)
    assert_schedule(a, schedule);
  return written(a);
}

TEST(dense_arrays_of_any_length) {
  const afc_dtype dtypes[] = {AFC_U8, AFC_BF16, AFC_F32, AFC_F64};
  const int64_t lengths[] = {17, 255, 1025, 70001};
  FOR_EACH (dtype, dtypes)
    FOR_EACH (length, lengths) {
      describe_case(format_text("%s %lld", afc_dtype_name(*dtype), (long long)*length));
      afc_array a = guarded(samples(*dtype, 1, AFC_DIMS(*length)));
      afc_array b = guarded(samples(*dtype, 2, AFC_DIMS(*length)));
      assert_each(run("elementwise", afc_add(a, b)), sample(1, i) + sample(2, i));
    }
}

TEST(broadcast_and_tiled_inputs) {
  const matrix_case cases[] = {{"elementwise", AFC_F32, 1001, 3},
                               {"elementwise", AFC_F16, 37, 101},
                               {"elementwise", AFC_U8, 9, 64},
                               {NULL, AFC_F32, 131, 1023}};
  FOR_EACH (c, cases) {
    start_case(cases, c);
    int64_t n = c->columns;
    afc_array a = input(c, 1, AFC_DIMS(2 * c->rows, n));
    afc_array column = afc_tile(input(c, 3, AFC_DIMS(c->rows, 1)), AFC_DIMS(2, 1));
    afc_array result = afc_maximum(afc_add(a, input(c, 2, AFC_DIMS(n))), column);
    assert_each(run(c->schedule, result),
                fmax(sample(1, i) + sample(2, i % n), sample(3, i / n % c->rows)));
  }
}

TEST(results_with_no_large_input) {
  const matrix_case cases[] = {{"elementwise", AFC_F32, 1, 1025}, {"elementwise", AFC_F32, 1001, 3},
                               {"elementwise", AFC_U8, 37, 333},  {"elementwise", AFC_F16, 99, 64},
                               {"elementwise", AFC_F64, 5, 103},  {"elementwise", AFC_U8, 3, 7}};
  FOR_EACH (c, cases) {
    start_case(cases, c);
    afc_dims shape = AFC_DIMS(c->rows, c->columns);
    afc_array column = input(c, 1, AFC_DIMS(c->rows, 1));
    assert_each(run(c->schedule, afc_broadcast_to(column, shape)), sample(1, i / c->columns));
    assert_each(run(c->schedule, afc_full(context, afc_int(7), c->dtype, shape)), 7);
  }
}

TEST(transposed_inputs) {
  const matrix_case cases[] = {{NULL, AFC_F32, 15, 40},           {NULL, AFC_F32, 16, 16},
                               {"transposed", AFC_F32, 133, 259}, {"transposed", AFC_F32, 128, 256},
                               {"transposed", AFC_U8, 257, 130},  {"transposed", AFC_F16, 129, 200},
                               {"transposed", AFC_F64, 65, 333}};
  FOR_EACH (c, cases) {
    start_case(cases, c);
    int64_t m = c->rows, n = c->columns;
    afc_array turned = afc_matrix_transpose(input(c, 2, AFC_DIMS(2, n, m)));
    assert_each(run(c->schedule, afc_add(input(c, 1, AFC_DIMS(m, n)), turned)),
                sample(1, i % (m * n)) + sample(2, i / (m * n) * m * n + i % n * m + i / n % m));
  }
}

TEST(channels_move_first) {
  enum { PIXELS = 67 * 131 };
  afc_array images = afc_astype(guarded(samples(AFC_U8, 1, AFC_DIMS(2, 67, 131, 3))), AFC_F32);
  afc_array centred = afc_subtract(images, guarded(samples(AFC_F32, 2, AFC_DIMS(3))));
  assert_each(written(afc_permute_dims(centred, AFC_DIMS(0, 3, 1, 2))),
              sample(1, i / PIXELS / 3 * PIXELS * 3 + i % PIXELS * 3 + i / PIXELS % 3) -
                  sample(2, i / PIXELS % 3));
}

TEST(stencils) {
  const char *blocked = on_gpu() ? "blocked" : "elementwise";
  const matrix_case cases[] = {{"elementwise", AFC_F32, 5, 7},
                               {blocked, AFC_F32, 259, 517},
                               {blocked, AFC_F32, 256, 512},
                               {blocked, AFC_F64, 301, 258},
                               {NULL, AFC_I16, 3, 30011}};
  FOR_EACH (c, cases) {
    start_case(cases, c);
    int64_t n = c->columns, corner;
    afc_array sums = run(c->schedule, neighbour_sum(input(c, 1, AFC_DIMS(c->rows, n))));
    assert_each(sums, (corner = i / (n - 2) * n + i % (n - 2),
                       sample(1, corner + 1) + sample(1, corner + n) + sample(1, corner + n + 2) +
                           sample(1, corner + 2 * n + 1)));
  }
}

TEST(patches_of_an_odd_number_of_records) {
  enum { RECORDS = (1 << 18) + 37 };
  const char *patches = on_gpu() ? "patches" : NULL;
  afc_array pixels = guarded(samples(AFC_U8, 1, AFC_DIMS(RECORDS, 3)));
  assert_each(run(patches, afc_max(pixels, AFC_DIMS(1), false)),
              fmax(fmax(sample(1, 3 * i), sample(1, 3 * i + 1)), sample(1, 3 * i + 2)));
  afc_array x = guarded(samples(AFC_F32, 2, AFC_DIMS(RECORDS))), parts[9];
  for (int part = 0; part < 9; part++)
    parts[part] = plus(x, part);
  assert_each(run(patches, afc_stack(9, parts, 1)), sample(2, i / 9) + i % 9);
}

TEST(a_tiny_reduction_unrolls) {
  enum { POINTS = 203, OTHERS = 131 };
  afc_array p = guarded(samples(AFC_F32, 1, AFC_DIMS(POINTS, 1, 3)));
  afc_array d = afc_subtract(p, guarded(samples(AFC_F32, 2, AFC_DIMS(OTHERS, 3))));
  afc_array squares = afc_sum(afc_square(d), AFC_DIMS(-1), false);
#define GAP(k) pow(sample(1, i / OTHERS * 3 + k) - sample(2, i % OTHERS * 3 + k), 2)
  assert_each(run(on_gpu() ? "blocked" : "elementwise", squares), GAP(0) + GAP(1) + GAP(2));
}

TEST(a_large_output_is_streamed) {
  if (on_gpu())
    skip();
  afc_array line = guarded(samples(AFC_F64, 1, AFC_DIMS(2 * MIB + 3)));
  set_option(THREADS, 1); /* here it depends on the processor */
  assert_each(written(plus(line, 1)), sample(1, i) + 1);
  set_option(THREADS, 8);
  assert_contains(explanation(plus(line, 2), NULL), ", streaming stores");
  assert_each(written(plus(line, 2)), sample(1, i) + 2);
}

/* ---- Guarded and gathered loads stay inside their buffers ---- */

enum { LENGTH = 37, WIDTH = 100 };

static afc_array line(int seed) { return guarded(samples(AFC_F32, seed, AFC_DIMS(LENGTH))); }

static int64_t inside(afc_border border, int64_t position) {
  int64_t period = border == AFC_BORDER_WRAP ? LENGTH : 2 * LENGTH - 2;
  int64_t wrapped = (position % period + period) % period;
  if (border == AFC_BORDER_CLAMP)
    return position < 0 ? 0 : position < LENGTH ? position : LENGTH - 1;
  return wrapped < LENGTH ? wrapped : period - wrapped;
}

TEST(padding_reads_nothing_outside) {
  afc_dims width = AFC_DIMS(WIDTH);
  assert_each(written(afc_pad(line(1), width, width, afc_int(-1))),
              i < WIDTH || i >= WIDTH + LENGTH ? -1 : sample(1, i - WIDTH));
  for (afc_border border = AFC_BORDER_CLAMP; border <= AFC_BORDER_REFLECT; border++)
    assert_each(written(afc_pad_border(line(1), width, width, border)),
                sample(1, inside(border, i - WIDTH)));
}

TEST(joining_reads_nothing_outside) {
  assert_each(written(afc_concat(AFC_ARRAYS(line(0), line(1), line(2)), 0)),
              sample((int)(i / LENGTH), i % LENGTH));
  afc_array base = afc_zeros(context, AFC_F32, AFC_DIMS(1000));
  assert_each(written(afc_with_slice(base, AFC_RANGES({500, 500 - 2 * LENGTH, -2}), line(1))),
              i <= 500 && i > 500 - 2 * LENGTH && i % 2 == 0 ? sample(1, (500 - i) / 2) : 0);
}

TEST(gathering_reads_nothing_outside) {
  const int64_t wild[] = {INT64_MIN, -(1LL << 32), -LENGTH - 1, -1,
                          0,         LENGTH,       1LL << 31,   INT64_MAX};
  afc_array indices = guarded(afc_from_host(context, wild, AFC_I64, AFC_DIMS(COUNT_OF(wild))));
  for (afc_border border = AFC_BORDER_CLAMP; border <= AFC_BORDER_REFLECT; border++)
    assert_each(written(afc_take(line(1), indices, 0, border)), sample(1, inside(border, wild[i])));
}
