/* Loops that run as one kernel, and loops that must not: their bits, launches and memory. */
#include "support/test.h"

#define EXPR(text, ...) afc_expr(text, AFC_ARRAYS(__VA_ARGS__))
#define LOOP(...) ((afc_loop){.steps = __VA_ARGS__})
#define NOISE(dtype, seed, ...) \
  afc_random_uniform(context, seed, AFC_##dtype, AFC_DIMS(__VA_ARGS__))
#define DATA(dtype, seed, ...) evaluated(NOISE(dtype, seed, __VA_ARGS__))
#define SCALAR(dtype, number) \
  evaluated(afc_full(context, afc_float(number), AFC_##dtype, AFC_NO_DIMS))
#define TEXTS(...) COUNT_OF(((const char *[]){__VA_ARGS__})), ((const char *[]){__VA_ARGS__})

enum { MAX_ARRAYS = 8 };

typedef struct example {
  afc_loop loop;
  afc_function body;
  size_t count, result_count;
  int64_t earlier_launches;
  afc_array arguments[MAX_ARRAYS], results[MAX_ARRAYS];
} example;

static bool is_sliced(const example *x, size_t i) {
  return i >= x->loop.carried && i < x->loop.carried + x->loop.sliced;
}

static afc_array row_of(afc_array rows, int64_t row) {
  return evaluated(
      EXPR("a, i: a[i]", rows, evaluated(afc_full(context, afc_int(row), AFC_I64, AFC_NO_DIMS))));
}

/* Each text gives one result, after the parameters and the statements in `head`. */
static example example_of(afc_loop loop, const char *head, size_t result_count,
                          const char *const *texts, size_t count, const afc_array *arguments) {
  example x = {loop, .count = count, .result_count = result_count};
  afc_array placeholders[MAX_ARRAYS];
  describe_case(head);
  for (size_t i = 0; i < count; i++) {
    afc_array like = x.arguments[i] = arguments[i];
    like = is_sliced(&x, i) ? EXPR("a: a[0]", like) : like;
    placeholders[i] = afc_placeholder(context, afc_dtype_of(like), afc_shape(like));
  }
  for (size_t i = 0; i < result_count; i++)
    assert_ok(x.results[i] = afc_expr(format_text("%s %s", head, texts[i]), count, placeholders));
  x.body = afc_compile(count, placeholders, result_count, x.results);
  x.earlier_launches = counter(LAUNCHES);
  assert_ok(afc_iterate(x.body, loop, result_count, x.results, count, arguments));
  return x;
}

static void call_step_by_step(const example *x, afc_array *expected) {
  size_t carried = x->loop.carried, steps = (size_t)x->loop.steps;
  afc_array now[MAX_ARRAYS], next[MAX_ARRAYS];
  afc_array *rows = temporary(MAX_ARRAYS * steps * sizeof *rows);
  memcpy(now, x->arguments, sizeof now);
  for (size_t step = 0; step < steps; step++) {
    size_t row = x->loop.reverse ? steps - 1 - step : step;
    for (size_t i = 0; i < x->count; i++)
      now[i] = is_sliced(x, i) ? row_of(x->arguments[i], (int64_t)row) : now[i];
    assert_ok(afc_call(x->body, x->result_count, next, x->count, now));
    for (size_t i = 0; i < x->result_count; i++) {
      if (x->loop.until && step)
        next[i] = EXPR("done, a, b: where(done, a, b)", expected[carried], expected[i], next[i]);
      expected[i] = rows[i * steps + row] = evaluated(next[i]);
    }
    memcpy(now, expected, carried * sizeof *now);
  }
  for (size_t i = carried; i < x->result_count && !x->loop.until; i++)
    expected[i] = afc_stack(steps, rows + i * steps, 0);
}

static void assert_same_bits(afc_array a, afc_array b) {
  size_t bytes = (size_t)bytes_of(a);
  char *left = temporary(bytes), *right = temporary(bytes);
  assert_int_equal(bytes, bytes_of(b));
  assert_ok(afc_to_host(a, left, bytes));
  assert_ok(afc_to_host(b, right, bytes));
  assert_memory_equal(left, right, bytes);
}

/* Gives the launches of the loop. */
static int64_t launches_with_right_bits(example x) {
  afc_array expected[MAX_ARRAYS];
  assert_ok(afc_eval(x.results[0]));
  int64_t launches = counter(LAUNCHES) - x.earlier_launches;
  call_step_by_step(&x, expected);
  for (size_t i = 0; i < x.result_count; i++)
    assert_same_bits(x.results[i], expected[i]);
  return launches;
}

#define assert_launches(least, most, ...) \
  check_range(HERE, "launches", launches_with_right_bits(example_of(__VA_ARGS__)), least, most)
#define assert_one_kernel(...) assert_launches(1, 1, __VA_ARGS__)
#define assert_step_by_step(loop, ...) assert_launches((loop).steps, INT64_MAX, loop, __VA_ARGS__)

/* ---- One kernel ---- */

TEST_AT_BOTH_WIDTHS(paths_take_their_noise_as_they_go) {
  assert_one_kernel(
      LOOP(7, 2, 1),
      "s, v, z, rate:", TEXTS("s * exp(rate - v / 2 + sqrt(v) * z)", "abs(v + 0.1 * sin(z))"),
      AFC_ARRAYS(DATA(F32, 1, 1003), DATA(F32, 2, 1003),
                 afc_random_normal(context, 3, AFC_F32, AFC_DIMS(7, 1003)), SCALAR(F32, 0.03)));
}

TEST_AT_BOTH_WIDTHS(sweeps_go_either_way_along_either_axis) {
  for (int transposes = 0; transposes < 2; transposes++) {
    afc_array a = transposes ? afc_matrix_transpose(DATA(F32, 1, 70, 36)) : DATA(F32, 1, 36, 70);
    assert_one_kernel(LOOP(36, 1, 2, .reverse = transposes), "c, a, b: n = a / (3 + b - a * c);",
                      TEXTS("n", "n"), AFC_ARRAYS(DATA(F32, 2, 70), a, DATA(F32, 3, 36, 70)));
  }
}

TEST(few_lanes_have_the_bits_of_many) {
  for (int lanes = 1; lanes < 20; lanes += 7)
    assert_one_kernel(LOOP(19, 2, 1), "p, f, x: y = x * exp(-1j * p); e = real(y) * imag(y);",
                      TEXTS("p + f + 0.1 * tanh(e)", "f + 0.01 * e", "y"),
                      AFC_ARRAYS(DATA(F32, 1, lanes), DATA(F32, 2, lanes),
                                 afc_matrix_transpose(evaluated(afc_complex(
                                     NOISE(F32, 3, lanes, 19), NOISE(F32, 4, lanes, 19))))));
}

TEST(state_of_any_dtype_may_change_places) {
  afc_array u = NOISE(F64, 1, 37);
  assert_one_kernel(LOOP(5, 5), "a, b, h, z, on:",
                    TEXTS("b", "(a + b) % 101", "h * h + 0.25", "z * z + 0.1j", "on != (a > 50)"),
                    AFC_ARRAYS(samples(AFC_I8, 1, AFC_DIMS(37)), samples(AFC_I8, 2, AFC_DIMS(37)),
                               evaluated(afc_astype(u, AFC_F16)), evaluated(afc_complex(u, u)),
                               evaluated(EXPR("u: u < 0.5", u))));
}

TEST(lanes_share_the_state_that_broadcasts) {
  assert_one_kernel(LOOP(6, 3),
                    "x, r, t:", TEXTS("x * r + cos(t)", "r - t / 9", "t + 0.1", "t", "r"),
                    AFC_ARRAYS(DATA(F32, 1, 5, 300), DATA(F32, 2, 5, 1), SCALAR(F32, 0)));
}

TEST_AT_BOTH_WIDTHS(each_short_row_stops_by_itself) {
  assert_one_kernel(LOOP(12, 2, .until = true),
                    "y, t: d = stack([y[:, 1], y[:, 2] - y[:, 0], -y[:, 1]], 1);"
                    "h = 0.3 / (1 + sum(d * d, 1, keepdims=True));",
                    TEXTS("y + h * d", "t + h", "t + h > 2.5"),
                    AFC_ARRAYS(DATA(F64, 1, 131, 3), DATA(F64, 2, 131, 1)));
}

TEST(rows_lie_along_the_first_axes_or_the_last) {
  assert_one_kernel(LOOP(4, 2), "y, s:", TEXTS("flip(y, 0) * s", "sum(y, 0) / 7"),
                    AFC_ARRAYS(DATA(F32, 1, 7, 33), DATA(F32, 2, 33)));
  assert_one_kernel(LOOP(4, 2, 1), "p, x, z, f: q = f @ p @ f.T; k = q[:, 0] / (q[:, 0, :1] + 1);",
                    TEXTS("q - k[:, :, None] * q[:, :1]", "x + k * (z - x[:, 0])[:, None]"),
                    AFC_ARRAYS(DATA(F32, 1, 21, 3, 3), DATA(F32, 2, 21, 3), DATA(F32, 3, 4, 21),
                               DATA(F32, 4, 3, 3)));
}

TEST(a_long_walk_reads_windows_and_shifts_by_any_count) {
  afc_array rows = guarded(samples(AFC_I64, 1, AFC_DIMS(3, 4, 41)));
  rows = EXPR("r: permute_dims(r[:, ::-1, 1:], (2, 0, 1))", rows);
  for (int count = 1; count < 3; count++)
    assert_one_kernel(LOOP(40, 1, 1, .reverse = true), "n, r:", TEXTS("(n << 3) // 7 % -90 + r"),
                      AFC_ARRAYS(samples(AFC_I64, 2, AFC_DIMS(3, 4)),
                                 EXPR("r, c: r >> c", rows, afc_int(count))));
}

TEST(a_body_too_large_for_one_kernel_still_runs) {
  afc_array x = afc_placeholder(context, AFC_I32, AFC_DIMS(2)), next = x, last;
  for (int i = 0; i < 600; i++) /* more literals than a launch has arguments */
    next = afc_add(next, afc_int(i));
  afc_iterate(afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(next)), LOOP(3, 1), 1, &last,
              AFC_ARRAYS(I32(0, 1)));
  assert_between(cost_of(last).launches, 3, INT64_MAX);
  assert_each(last, i + 3 * 599 * 300);
}

TEST(explain_shows_the_kernel) {
  example x = example_of(LOOP(9, 1, 1), "x, u:", TEXTS("x / 2 + u"),
                         AFC_ARRAYS(DATA(F32, 1, 50), DATA(F32, 2, 9, 50)));
  int64_t plans = counter(PLANS);
  assert_schedule(x.results[0], "loop");
  assert_counter(PLANS, plans);
}

TEST(lanes_that_share_a_test_stop_together) {
  assert_one_kernel(LOOP(9, 2, .until = true), "x, t:", TEXTS("x * t", "t + 0.25", "t > 1"),
                    AFC_ARRAYS(DATA(F32, 1, 3, 700), DATA(F32, 2, 3, 1)));
  assert_one_kernel(LOOP(9, 2, .until = true), "x, t:", TEXTS("x * t", "t + 0.25", "t > 1"),
                    AFC_ARRAYS(DATA(F32, 1, 700), SCALAR(F32, 0.5)));
}

TEST(one_lane_may_have_one_test) {
  assert_one_kernel(LOOP(20, 1, 1, .until = true), "x, u: y = roll(x, 1, 0) + u;",
                    TEXTS("y", "max(y) > 3"), AFC_ARRAYS(DATA(F32, 1, 5), DATA(F32, 2, 20)));
}

TEST(only_a_lane_that_runs_reports_its_index) {
  afc_array at = afc_placeholder(context, AFC_I32, AFC_DIMS(3)), y[2];
  afc_array taken = EXPR("table, i: table[i]", I32(1, 2, 3, 50), at);
  afc_array next = afc_map("i: return i;", AFC_I32, AFC_ARRAYS(taken));
  afc_function f = afc_compile(AFC_ARRAYS(at), AFC_ARRAYS(next, EXPR("i: i == 50", next)));
  assert_ok(afc_iterate(f, LOOP(9, 1, .until = true), 2, y, AFC_ARRAYS(I32(3, 0, 2))));
  assert_int_equal(count_of_text(explanation(y[0], NULL), "schedule: loop"), 1);
  assert_i32(y[0], 50, 50, 50);
  assert_ok(afc_iterate(f, LOOP(9, 1, .until = true), 2, y, AFC_ARRAYS(I32(3, 7, 2))));
  assert_fails(afc_to_host(y[0], (int32_t[3]){0}, 12), INDEX, "the index 7");
  assert_fails(afc_sync(context), INDEX, "extent 4");
}

TEST(a_loop_needs_only_its_results_and_one_plan) {
  enum { LANES = 5000, BYTES = 4 * LANES };
  afc_array x = afc_placeholder(context, AFC_F32, AFC_DIMS(LANES)), y[2];
  afc_function f = afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(EXPR("x: x + 1", x)));
  afc_array state = {0};
  FOR_PASSES (i, 1)
    afc_replace(&state, evaluated(afc_zeros(context, AFC_F32, AFC_DIMS(LANES))));
  const void *address = afc_data(state);
  int64_t plans = counter(PLANS);
  cost start = start_cost();
  FOR_PASSES (i, 3) {
    afc_iterate(f, LOOP(1 + 100 * i, 1), 1, y, AFC_ARRAYS(state));
    afc_replace(&state, y[0]);
  }
  assert_int_equal(cost_since(start).launches, 3);
  assert_between(cost_since(start).bytes, 0, 0);
  assert_counter(PLANS, plans + 1);
  assert_ptr_equal(afc_data(state), address);
  assert_each(state, 303);

  example walk = example_of(LOOP(40, 1, 1), "x, z:", TEXTS("x + z", "x"),
                            AFC_ARRAYS(state, NOISE(F32, 1, 40, LANES)));
  assert_between(cost_of(walk.results[0]).bytes, 41 * BYTES, 46 * BYTES);
  assert_each(state, 303);
}

/* ---- A step at a time ---- */

TEST(lanes_that_meet_take_a_step_at_a_time) {
  afc_array x = DATA(F32, 1, 100);
  assert_step_by_step(LOOP(3, 1), "x:", TEXTS("flip(x) + x / 3"), AFC_ARRAYS(x));
  assert_step_by_step(LOOP(3, 1), "x:", TEXTS("x + x[0]"), AFC_ARRAYS(x));
  assert_step_by_step(LOOP(3, 1), "x:", TEXTS("x / max(x) + 1"), AFC_ARRAYS(x));
  assert_step_by_step(LOOP(3, 1), "x:", TEXTS("x - mean(x, 1, keepdims=True) / 2"),
                      AFC_ARRAYS(DATA(F32, 2, 9, 20)));
  assert_step_by_step(LOOP(3, 1), "i:", TEXTS("i[i]"), AFC_ARRAYS(I32(2, 0, 3, 1)));
  assert_step_by_step(LOOP(3, 1), "i:", TEXTS("sort(7 - i * i % 5)"), AFC_ARRAYS(I32(2, 0, 3, 1)));
}

TEST(a_row_whose_elements_stop_apart_is_no_lane) {
  launches_with_right_bits(example_of(LOOP(9, 1, .until = true), "x: y = roll(x, 1, 0) + 1;",
                                      TEXTS("y", "y > 6"), AFC_ARRAYS(I32(0, 5, 2))));
}
