/* Functions, their calls and their loops: results, counts and memory. */
#include "support/test.h"

#define PLACEHOLDER(dtype, ...) afc_placeholder(context, AFC_##dtype, AFC_DIMS(__VA_ARGS__))
#define SCALAR(dtype) afc_placeholder(context, AFC_##dtype, AFC_NO_DIMS)
#define EXPR(text, ...) afc_expr(text, AFC_ARRAYS(__VA_ARGS__))
#define LOOP(...) ((afc_loop){.steps = __VA_ARGS__})

static afc_array call_one(afc_function f, size_t count, const afc_array *arguments) {
  afc_array result;
  afc_call(f, 1, &result, count, arguments);
  return result;
}
#define CALL(f, ...) call_one(f, AFC_ARRAYS(__VA_ARGS__))

/* ---- Calls ---- */

TEST_AT_BOTH_WIDTHS(a_call_takes_arrays_and_literals) {
  afc_array x = PLACEHOLDER(F32, 3), s = SCALAR(F32), w = F32(1, 10, 100);
  afc_function f = afc_compile(AFC_ARRAYS(x, s), AFC_ARRAYS(EXPR("x, s, w: x * w + s", x, s, w),
                                                            EXPR("x, s: sum(x) * s", x, s)));
  afc_array y[2];
  assert_ok(afc_call(f, 2, y, AFC_ARRAYS(F32(1, 2, 3), afc_int(2))));
  assert_f32(y[0], 3, 22, 302);
  assert_f32(y[1], 12);
  assert_ok(afc_call(f, 2, y, AFC_ARRAYS(y[0], y[1])));
  assert_ok(afc_function_release(f));
  assert_f32(y[1], 327 * 12);
  assert_f32(y[0], 15, 232, 30212);
}

TEST(results_may_be_arguments_constants_or_each_other) {
  afc_array x = PLACEHOLDER(I32, 2), c = I32(7, 8), twice = afc_add(x, x), y[6];
  afc_function f =
      afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(x, c, twice, twice, x, SLICE(x, {0, 0, 1})));
  for (int is_held = 0; is_held < 2; is_held++) {
    afc_array given = I32(1, 2);
    assert_ok(afc_call(f, 6, y, AFC_ARRAYS(given)));
    assert_ok(is_held ? AFC_OK : afc_release(given));
    assert_i32(afc_concat(6, y, 0), 1, 2, 7, 8, 2, 4, 2, 4, 1, 2);
  }
}

TEST(a_later_call_makes_no_plan_kernel_or_block) {
  afc_array x = PLACEHOLDER(F32, 50, 70), y = x;
  for (int i = 0; i < 150; i++)
    y = EXPR("y: y - max(y, 0) + 1", afc_matrix_transpose(y));
  afc_function f = afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(y));
  afc_array state = afc_keep(samples(AFC_F32, 1, AFC_DIMS(50, 70))), expected = state;
  for (int i = 0; i < 150; i++)
    expected = EXPR("y: y - max(y, 0) + 1", afc_matrix_transpose(expected));
  const long double *values = values_of(expected);
  assert_each(CALL(f, state), values[i]);
  int64_t plans = counter(PLANS), compiles = counter(COMPILES), reserved = 0;
  FOR_PASSES (i, 6) {
    assert_ok(afc_replace(&state, CALL(f, state)));
    reserved = i == 2 ? counter(BYTES_RESERVED) : reserved;
  }
  assert_counter(PLANS, plans);
  assert_counter(COMPILES, compiles);
  assert_counter(BYTES_RESERVED, reserved);
}

TEST(a_function_compiles_with_its_pending_arguments) {
  set_variable("AFC_CACHE_BYTES", "0");
  open_context(NULL);
  afc_array x = PLACEHOLDER(I32, 2), given = I32(1, 2);
  afc_array body = afc_map("x: return x + 1001;", AFC_I32, AFC_ARRAYS(x));
  afc_array y = CALL(afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(body)),
                     afc_map("x: return x * 1002;", AFC_I32, AFC_ARRAYS(given)));
  int64_t compiles = counter(COMPILES);
  assert_between(compiles, 2, 3); /* a GPU may need a kernel that moves memory too */
  assert_ok(afc_eval(y));
  assert_counter(COMPILES, compiles);
  assert_i32(y, 2003, 3005);
}

TEST(a_mistake_in_a_function_fails_its_results_and_not_its_arguments) {
  afc_array x = PLACEHOLDER(I32, 2), given = EXPR("a: a + 1", I32(1, 2));
  afc_array body = afc_map("x: return x + missing;", AFC_I32, AFC_ARRAYS(x));
  afc_array y = CALL(afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(body)), given);
  assert_ok(afc_check(y));
  assert_i32(given, 2, 3);
  FOR_PASSES (i, 2)
    assert_fails(afc_eval(y), COMPILE, "missing");
}

TEST(an_argument_is_updated_in_place_only_if_nothing_holds_it) {
  afc_array cache = PLACEHOLDER(F32, 1000, 64), at = SCALAR(I64);
  afc_function f = afc_compile(AFC_ARRAYS(cache, at),
                               AFC_ARRAYS(EXPR("c, i: c[i] = c[i - 1] + 1; c", cache, at)));
  afc_array first = evaluated(afc_zeros(context, AFC_F32, AFC_DIMS(1000, 64))), state = {0};
  FOR_PASSES (i, 1)
    afc_replace(&state, CALL(f, first, afc_int(1)));
  const void *address = afc_data(state);
  cost start = start_cost();
  FOR_PASSES (i, 9)
    afc_replace(&state, CALL(f, state, afc_int(i + 2)));
  assert_between(cost_since(start).bytes, 0, 1024);
  assert_ptr_equal(afc_data(state), address);
  assert_each(state, i / 64 <= 10 ? i / 64 : 0);
  assert_each(first, 0);
}

TEST(windows_are_read_at_each_call) {
  afc_array w = guarded(F32(1, 2, 3, 4)), x = PLACEHOLDER(F32, 2);
  afc_array pending = EXPR("w: 2 * w[:2]", w);
  afc_function f = afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(afc_add(x, pending)));
  afc_array before = CALL(f, SLICE(w, {1, 4, 2}));
  assert_ok(afc_eval(pending));
  assert_ok(afc_eval_into(w, F32(10, 20, 30, 40)));
  assert_f32(CALL(f, SLICE(w, {1, 3, 1})), 40, 70);
  assert_f32(before, 4, 8);
}

TEST(costly_constants_are_computed_once_and_random_rows_never_stored) {
  afc_array at = SCALAR(I64),
            noise = afc_random_uniform(context, 5, AFC_F32, AFC_DIMS(1 << 30, 100));
  afc_array total = afc_sum(samples(AFC_F32, 1, AFC_DIMS(9, 100)), AFC_DIMS(0), false);
  const long double *expected = values_of(EXPR("n, t: n[123456789] + t", noise, total));
  afc_function f =
      afc_compile(AFC_ARRAYS(at), AFC_ARRAYS(EXPR("i, n, t: n[i] + t", at, noise, total)));
  afc_array y = CALL(f, afc_int(123456789));
  assert_int_equal(cost_of(y).launches, 1);
  assert_each(y, expected[i]);
}

TEST(a_bad_index_fails_that_call_alone) {
  afc_array at = SCALAR(I32);
  afc_function f = afc_compile(AFC_ARRAYS(at), AFC_ARRAYS(EXPR("v, i: v[i]", I32(5, 6, 7), at)));
  afc_array good = CALL(f, afc_int(-1)), bad = CALL(f, afc_int(3)), later = CALL(f, afc_int(0));
  assert_ok(afc_eval_many(AFC_ARRAYS(good, bad, later)));
  assert_fails(afc_item(bad, &(double){0}), INDEX, "the index 3");
  assert_i32(good, 7);
  assert_i32(later, 5);
  assert_fails(afc_sync(context), INDEX, "extent 3");
}

/* ---- Loops. test_loop_kernels.c and test_stencil_loops.c have the other two schedules. ---- */

/* The same integers, but no kernel can loop over a sort, so the body runs a step at a time. */
static afc_array stepwise(afc_array a) { return EXPR("a: a + 0 * sort(a)", a); }

TEST(carried_arrays_may_change_places) {
  afc_array a = PLACEHOLDER(I64, 2), b = PLACEHOLDER(I64, 2), c = PLACEHOLDER(I64, 2), y[3];
  afc_function f =
      afc_compile(AFC_ARRAYS(a, b, c),
                  AFC_ARRAYS(b, c, EXPR("a, c: (sum(a) + flip(c)) % 1009", a, stepwise(c))));
  int64_t v[6] = {1, 2, 3, 4, 5, 6};
  afc_array first[] = {ARRAY(AFC_I64, 1, 2), ARRAY(AFC_I64, 3, 4), ARRAY(AFC_I64, 5, 6)};
  for (int steps = 0; steps < 300; steps++) {
    if (steps < 8 || steps % 43 == 0) {
      assert_ok(afc_iterate(f, LOOP(steps, .carried = 3), 3, y, 3, first));
      assert_each(afc_concat(3, y, 0), v[i]);
    }
    int64_t next[] = {
        v[2], v[3], v[4], v[5], (v[0] + v[1] + v[5]) % 1009, (v[0] + v[1] + v[4]) % 1009};
    memcpy(v, next, sizeof v);
  }
}

TEST(rows_are_sliced_and_stacked_in_either_order) {
  afc_array total = SCALAR(F32), row = PLACEHOLDER(F32, 40), y[2];
  afc_array next = EXPR("t, r: t + sum(r)", total, row);
  afc_function f =
      afc_compile(AFC_ARRAYS(total, row), AFC_ARRAYS(next, EXPR("t, r: t + r[:2]", total, row)));
  for (int scale = 1; scale < 3; scale++) {
    afc_array rows =
        EXPR("r, s: broadcast_to(r[:, None] * s, (3, 40))", F32(1, 2, 3), afc_int(scale));
    int64_t plans = counter(PLANS);
    assert_ok(afc_iterate(f, LOOP(3, 1, .sliced = 1), 2, y, AFC_ARRAYS(afc_int(0), rows)));
    assert_ok(afc_eval(y[0]));
    assert_true(scale == 1 || counter(PLANS) == plans);
    assert_f32(y[0], 240 * scale);
    assert_each(y[1], scale * ((int[]){1, 1, 42, 42, 123, 123})[i]);
    assert_ok(afc_iterate(f, LOOP(3, 1, 1, .reverse = true), 2, y, AFC_ARRAYS(afc_int(0), rows)));
    assert_each(y[1], scale * ((int[]){201, 201, 122, 122, 3, 3})[i]);
  }
}

TEST(a_loop_stops_at_its_test_or_its_bound) {
  afc_array x = PLACEHOLDER(I32, 3), old = PLACEHOLDER(I32, 3), y[3];
  afc_array next = EXPR("x: roll(x, 1, 0) * 2", stepwise(x));
  afc_function f =
      afc_compile(AFC_ARRAYS(x, old), AFC_ARRAYS(next, x, EXPR("x: max(x) > 20", next)));
  afc_array first = I32(1, 2, 3);
  for (int bound = 3; bound < 6; bound++) {
    assert_ok(afc_iterate(f, LOOP(bound, 2, .until = true), 3, y, AFC_ARRAYS(first, first)));
    assert_i32(afc_concat(2, y, 0), 8, 16, 24, 8, 12, 4);
    assert_array(y[2], AFC_BOOL, 1);
  }
  assert_ok(afc_iterate(f, LOOP(2, 2, .until = true), 3, y, AFC_ARRAYS(first, first)));
  assert_i32(afc_concat(2, y, 0), 8, 12, 4, 6, 2, 4);
  assert_array(y[2], AFC_BOOL, 0);
}

TEST(each_lane_stops_by_itself) {
  afc_array n = PLACEHOLDER(I64, 4), count = PLACEHOLDER(I32, 4), y[3];
  afc_array next = EXPR("n: where(n % 2 == 0, n // 2, 3 * n + 1)", stepwise(n));
  afc_function f = afc_compile(AFC_ARRAYS(n, count),
                               AFC_ARRAYS(next, EXPR("c: c + 1", count), EXPR("n: n == 1", next)));
  assert_ok(afc_iterate(f, LOOP(100, 2, .until = true), 3, y,
                        AFC_ARRAYS(ARRAY(AFC_I64, 2, 6, 7, 27), I32(0, 0, 0, 0))));
  assert_i32(y[1], 1, 8, 16, 100);
  assert_array(y[2], AFC_BOOL, 1, 1, 1, 0);
}

TEST(loops_and_calls_nest) {
  afc_array x = PLACEHOLDER(I64, 3), k = SCALAR(I64), y[2];
  afc_function add = afc_compile(
      AFC_ARRAYS(x, k),
      AFC_ARRAYS(EXPR("x, k, c: roll(x, 1, 0) + k * c", stepwise(x), k, ARRAY(AFC_I64, 1, 1, 1))));
  afc_array halved = EXPR("x: x // 2", stepwise(x));
  afc_function shrink =
      afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(halved, EXPR("x: max(x) < 50", halved)));
  for (int inner = 3; inner <= 300; inner *= 100) {
    afc_iterate(add, LOOP(inner, 1), 1, y, AFC_ARRAYS(CALL(add, x, afc_int(1)), k));
    afc_iterate(shrink, LOOP(99, 1, .until = true), 2, y, AFC_ARRAYS(y[0]));
    afc_function outer =
        afc_compile(AFC_ARRAYS(x, k), AFC_ARRAYS(y[0], afc_sum(y[0], AFC_ALL_AXES, false)));
    int64_t v[3] = {0, 100, 200}, sums[5];
    for (int step = 0; step < 5; step++) {
      int64_t rise = 1 + inner * step, moved[3] = {v[2] + rise, v[0] + rise, v[1] + rise};
      do
        for (int i = 0; i < 3; i++)
          v[i] = moved[i] /= 2;
      while (v[0] >= 50 || v[1] >= 50 || v[2] >= 50);
      sums[step] = v[0] + v[1] + v[2];
    }
    afc_array first = ARRAY(AFC_I64, 0, 100, 200);
    assert_ok(afc_iterate(outer, LOOP(5, 1, 1), 2, y, AFC_ARRAYS(first, count_to(5, AFC_I64))));
    assert_contains(explanation(y[0], NULL), "a loop of at most 99 steps");
    assert_each(y[0], v[i]);
    assert_each(y[1], sums[i]);
    assert_i64(first, 0, 100, 200);
  }
}

TEST(a_loop_needs_two_copies_of_its_state) {
  enum { SIDE = 300, BYTES = SIDE * SIDE * 4 };
  afc_array u = PLACEHOLDER(F32, SIDE, SIDE), w = samples(AFC_F32, 2, AFC_DIMS(SIDE, SIDE));
  afc_function f = afc_compile(AFC_ARRAYS(u), AFC_ARRAYS(EXPR("u, w: maximum(u.T - 1, w)", u, w)));
  afc_array state =
                afc_keep(evaluated(afc_full(context, afc_int(999), AFC_F32, AFC_DIMS(SIDE, SIDE)))),
            last;
  cost start = start_cost();
  FOR_PASSES (i, 2) {
    afc_iterate(f, LOOP(201, 1), 1, &last, AFC_ARRAYS(state));
    afc_replace(&state, last);
  }
  assert_between(cost_since(start).bytes, 0, 2 * BYTES);
  assert_each(state, 999 - 402);
}

TEST(results_that_are_not_read_pin_few_arguments) {
  enum { LENGTH = MIB };
  afc_array x = PLACEHOLDER(F32, LENGTH), sums[40];
  afc_function f =
      afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(afc_max(SLICE(x, {0, 9, 1}), AFC_ALL_AXES, false)));
  float *data = temporary(LENGTH * sizeof *data);
  cost start = start_cost();
  FOR_PASSES (i, 40) {
    data[0] = (float)i;
    sums[i] = afc_keep(CALL(f, afc_from_host(context, data, AFC_F32, AFC_DIMS(LENGTH))));
  }
  assert_between(cost_since(start).bytes, 0, 32 * MIB);
  assert_each(afc_stack(40, sums, 0), i);
}

TEST(a_loop_shows_in_the_profile) {
  afc_array x = PLACEHOLDER(F32, 99), y;
  afc_function f = afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(EXPR("x: x + sum(x)", x)));
  FILE *out = fopen(scratch_path("profile"), "w");
  assert_ok(
      afc_iterate(f, LOOP(37, 1), 1, &y, AFC_ARRAYS(afc_zeros(context, AFC_F32, AFC_DIMS(99)))));
  assert_ok(afc_profile_start(context));
  assert_ok(afc_eval(y));
  assert_ok(afc_profile_stop(context, out));
  fclose(out);
  assert_contains(read_file(scratch_path("profile")), "  37 ");
  assert_contains(read_file(scratch_path("profile")), "a loop's step gives it");
}
