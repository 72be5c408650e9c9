/* Loops of stencils that take several steps for each pass over memory: their bits, their counts,
 * and the bodies that must go a step at a time. */
#include "support/test.h"

enum { MAX_ARRAYS = 4 };

/* A formula for each carried array, all with the same parameters. Each letter of `others` is a
 * further argument: g is a grid, m a mask, i the grid's interior, r a row, w 3 x 3 weights, and s a
 * scalar. */
typedef struct body {
  const char *parameters, *results[MAX_ARRAYS], *others;
  afc_dtype dtype;
  int rank;
  int64_t columns;
} body;

#define ROLLED "roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1)"
#define INNER "u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]"
#define PADDED "p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]"

/* A little larger than the device's cache, which on the CPU is that of its threads. */
static afc_dims grid_of(const body *b) {
  set_option(THREADS, 2);
  int64_t bytes = on_standin() ? MIB / 2 : on_gpu() ? 32 * MIB : 2 * MIB;
  int64_t points = bytes / (int64_t)afc_dtype_size(b->dtype), rows = 51;
  return b->rank == 1   ? AFC_DIMS(points + b->columns)
         : b->rank == 2 ? AFC_DIMS(points / b->columns + 3, b->columns)
                        : AFC_DIMS(points / b->columns / rows + 29, rows, b->columns);
}

static afc_array argument_of(char kind, int seed, afc_dtype dtype, afc_dims grid) {
  afc_dims shape = kind == 's'   ? AFC_NO_DIMS
                   : kind == 'w' ? AFC_DIMS(3, 3)
                   : kind == 'r' ? AFC_DIMS(grid.at[grid.count - 1])
                                 : grid;
  for (int axis = 0; kind == 'i' && axis < grid.count; axis++)
    shape.at[axis] -= 2;
  afc_array a = afc_random_uniform(context, (uint64_t)seed, AFC_F32, shape);
  if (kind == 'm' || dtype == AFC_U8)
    a = afc_greater(a, afc_float(0.4));
  return evaluated(afc_astype(a, kind == 'm' ? AFC_BOOL : dtype));
}

typedef struct loop {
  afc_function step;
  size_t carried, count;
  afc_array arguments[MAX_ARRAYS];
} loop;

static loop loop_of(const body *b, afc_dims grid) {
  loop l = {0};
  afc_array placeholders[MAX_ARRAYS], results[MAX_ARRAYS];
  while (b->results[l.carried])
    l.carried++;
  l.count = l.carried + strlen(b->others);
  for (size_t i = 0; i < l.count; i++) {
    afc_array a =
        argument_of(i < l.carried ? 'g' : b->others[i - l.carried], (int)i, b->dtype, grid);
    placeholders[i] = afc_placeholder(context, afc_dtype_of(a), afc_shape(a));
    l.arguments[i] = a;
  }
  for (size_t i = 0; i < l.carried; i++)
    results[i] =
        afc_expr(format_text("%s: %s", b->parameters, b->results[i]), l.count, placeholders);
  l.step = afc_compile(l.count, placeholders, l.carried, results);
  assert_ok(afc_function_check(l.step));
  return l;
}

static void iterate(const loop *l, int64_t steps, afc_array *results) {
  assert_ok(afc_iterate(l->step, (afc_loop){steps, .carried = l->carried}, l->carried, results,
                        l->count, l->arguments));
}

static void assert_same_bits(afc_array a, afc_array expected) {
  size_t bytes = (size_t)bytes_of(a), at = 0;
  char *both = malloc(2 * bytes);
  assert_non_null(both);
  assert_ok(afc_to_host(a, both, bytes));
  assert_ok(afc_to_host(expected, both + bytes, bytes));
  while (at < bytes && both[at] == both[bytes + at])
    at++;
  free(both);
  assert_int_equal(at, bytes);
}

/* Compares the loop with calls, and gives its launches. */
static int64_t check_loop(const loop *l, int64_t steps) {
  afc_array results[MAX_ARRAYS], state[MAX_ARRAYS], next[MAX_ARRAYS];
  iterate(l, steps, results);
  int64_t launches = cost_of_many(HERE, l->carried, results).launches;
  for (size_t i = 0; i < l->count; i++)
    state[i] = afc_keep(l->arguments[i]);
  FOR_PASSES (step, steps) {
    assert_ok(afc_call(l->step, l->carried, next, l->count, state));
    for (size_t i = 0; i < l->carried; i++)
      assert_ok(afc_replace(&state[i], next[i]));
  }
  for (size_t i = 0; i < l->carried; i++)
    assert_same_bits(results[i], state[i]);
  for (size_t i = 0; i < l->count; i++)
    afc_release(state[i]);
  return launches;
}

static void check_in_passes(const body *b, int64_t steps) {
  describe_case(b->results[0]);
  FOR_PASSES (once, 1) {
    loop l = loop_of(b, grid_of(b));
    assert_between(check_loop(&l, steps), 1, steps - 1);
  }
}

static const body heat = {"u", {"u + 0.2 * (" ROLLED " - 4 * u)"}, "", AFC_F32, 2, 448};

TEST_AT_BOTH_WIDTHS(fixed_edges_keep_the_bits_of_single_steps) {
  check_in_passes(
      &(body){"u, s, f", {"u[1:-1, 1:-1] = 0.2 * s * (" INNER ") + f; u"}, "si", AFC_F32, 2, 724},
      19);
}

TEST(other_bodies_keep_the_bits_of_single_steps) {
  // clang-format off
  static const body bodies[] = {
    {"u, m, f", {"where(m, 0.25 * (" ROLLED ") + f, u)"}, "mg", AFC_F32, 2, 357},
    {"u, old", {"p = pad(u, 1); 2 * u - old + 0.1 * (" PADDED " - 4 * u)", "u"}, "", AFC_F64, 2, 230},
    {"u, v", {"u + 0.1 * (" ROLLED " - 4 * u) - u * v * v", "0.9 * v + 0.1 * roll(v, 1, 1) * u"}, "",
     AFC_F32, 2, 240},
    {"u, w", {"correlate(u, w * 0.2, mode='mirror')"}, "w", AFC_F32, 2, 880},
    {"u, r", {"u[1:-1, 1:-1] = 0.25 * (" INNER "); u[0] = u[1]; u[:, -1] = u[:, -2]; u[-1] = r; u"},
     "r", AFC_F32, 2, 700},
    {"u, c", {"0.2 * (" ROLLED ") + c[::-1] * c[3, 4]"}, "g", AFC_F32, 2, 500},
    {"u", {"p = concat([u[-1:], u, u[:1]]); 0.5 * p[:-2] + 0.5 * p[2:]"}, "", AFC_F32, 1, 77},
    {"u", {"0.125 * (" ROLLED " + roll(u, 1, 2) + roll(u, -1, 2))"}, "", AFC_F32, 3, 232},
    {"u", {"u[1:-1, 1:-1, 1:-1] = 0.3 * (u[2:, 2:, 2:] + u[1:-1, :-2, 1:-1] + u[:-2, 1:-1, :-2]); u"},
     "", AFC_F32, 3, 236},
  };
  // clang-format on
  FOR_EACH (b, bodies)
    check_in_passes(b, 13);
}

TEST(results_that_stream_past_the_cache_keep_their_bits) {
  if (on_gpu())
    skip();
  loop l = loop_of(&heat, AFC_DIMS(2801, 1503));
  set_option(THREADS, 5);
  assert_between(check_loop(&l, 13), 1, 12);
}

TEST(life_on_bytes_keeps_the_bits_of_single_steps) {
  const body life = {
      "u",
      {"a = u + roll(u, 1, 0) + roll(u, -1, 0); n = a + roll(a, 1, 1) + roll(a, -1, 1);"
       "u8((n == 3) | ((n == 4) & (u == 1)))"},
      "",
      AFC_U8,
      2,
      1500};
  loop l = loop_of(&life, grid_of(&life));
  check_loop(&l, 8);
}

static int64_t draw(uint64_t *state, int64_t count) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (int64_t)(*state >> 33) % count;
}

/* Each axis has a border of its own. */
static const char *random_stencil(uint64_t *seed, int rank) {
  static const char *const modes[] = {"constant", "edge", "wrap", "reflect", "symmetric"};
  const char *text = "p = u;", *sum = "0.2 * u";
  int64_t reach = rank < 3 ? 1 + draw(seed, 2) : 1;
  for (int axis = 0; axis < rank; axis++) {
    text = format_text("%s p = pad(p, (", text);
    for (int other = 0; other < rank; other++)
      text = format_text("%s(%d, %d), ", text, (int)reach * (other == axis),
                         (int)reach * (other == axis));
    text = format_text("%s), '%s');", text, modes[draw(seed, COUNT_OF(modes))]);
  }
  for (int64_t taps = 2 + draw(seed, 3); taps > 0; taps--) {
    sum = format_text("%s + 0.2 * p[", sum);
    for (int axis = 0; axis < rank; axis++) {
      int64_t start = draw(seed, 2 * reach + 1);
      sum = format_text("%s%s%d:%s", sum, axis ? ", " : "", (int)start,
                        start == 2 * reach ? "" : format_text("%d", (int)(start - 2 * reach)));
    }
    sum = format_text("%s]", sum);
  }
  return format_text("%s %s", text, sum);
}

TEST(random_stencils_keep_the_bits_of_single_steps) {
  int64_t count = 6, in_passes = 0;
  FOR_PASSES (i, count) {
    uint64_t seed = (uint64_t)i * 977;
    int rank = 1 + (int)i % 3;
    body b = {
        "u", {random_stencil(&seed, rank)}, "", draw(&seed, 3) ? AFC_F32 : AFC_F64, .rank = rank};
    b.columns = (rank == 3 ? 100 : 300) + draw(&seed, rank == 3 ? 20 : 400);
    describe_case(b.results[0]);
    loop l = loop_of(&b, grid_of(&b));
    int64_t steps = 8 + draw(&seed, 8);
    in_passes += check_loop(&l, steps) < steps;
  }
  assert_between(in_passes, count / 2, count);
}

TEST(a_pass_is_one_launch_and_the_state_has_two_copies) {
  loop l = loop_of(&heat, grid_of(&heat));
  afc_array result;
  iterate(&l, 48, &result);
  const char *said = strstr(explanation(result, NULL), "schedule: stencil_loop, ");
  assert_non_null(said);
  int64_t depth = strtol(said + strlen("schedule: stencil_loop, "), NULL, 10);
  assert_between(depth, 6, 12);
  cost whole = cost_of(result);
  assert_int_equal(whole.launches, 48 / depth);
  assert_between(whole.bytes, 0, 2 * bytes_of(result) * 9 / 8);
  assert_int_equal(check_loop(&l, 1), 1);
  assert_int_equal(check_loop(&l, depth / 3), 1);
  assert_int_equal(check_loop(&l, depth + depth / 3 + 1), 3);
}

TEST(a_short_loop_does_not_compile_the_passes) {
  static const body unseen = {"u", {"0.25 * (" ROLLED ") - u"}, "", AFC_F32, 2, 448};
  forget_disk_cache();
  loop l = loop_of(&unseen, grid_of(&unseen));
  afc_array result;
  iterate(&l, 1, &result);
  assert_int_equal(cost_of(result).compiles, 1);
  iterate(&l, 48, &result);
  cost longer = cost_of(result);
  assert_int_equal(longer.compiles, 2);
  assert_between(longer.launches, 4, 8);
  iterate(&l, 29, &result);
  assert_int_equal(cost_of(result).compiles, 0);
}

TEST(the_profile_shows_the_passes) {
  loop l = loop_of(&heat, grid_of(&heat));
  afc_array result;
  FILE *out = fopen(scratch_path("profile"), "w");
  assert_ok(afc_profile_start(context));
  iterate(&l, 16, &result);
  assert_ok(afc_eval(result));
  assert_ok(afc_profile_stop(context, out));
  fclose(out);
  assert_contains(read_file(scratch_path("profile")), "stencil_loop");
}

TEST(a_loop_of_passes_runs_inside_another_loop) {
  loop inner = loop_of(&heat, grid_of(&heat)), outer = inner;
  afc_array u = afc_placeholder(context, heat.dtype, grid_of(&heat)), later, result, expected;
  assert_ok(afc_iterate(inner.step, (afc_loop){13, .carried = 1}, 1, &later, AFC_ARRAYS(u)));
  outer.step = afc_compile(AFC_ARRAYS(u), AFC_ARRAYS(later));
  iterate(&outer, 2, &result);
  assert_between(cost_of(result).launches, 2, 13);
  iterate(&inner, 26, &expected);
  assert_same_bits(result, expected);
}

static void assert_goes_step_by_step(const body *b, afc_dims grid) {
  describe_case(b->results[0]);
  loop l = loop_of(b, grid);
  afc_array result;
  iterate(&l, 48, &result);
  assert_null(strstr(explanation(result, NULL), "stencil_loop"));
}

TEST(other_loops_go_a_step_at_a_time) {
  static const char *const texts[] = {
      "u + roll(u, 40, 0)",
      "u + u[::-1]",
      "u + u.T",
      "u + u[0]",
      "u[0] = u[100]; 0.25 * (" ROLLED ")",
      "roll(u, 1, 0) - mean(u)",
      "reshape(roll(reshape(u, -1), 1, 0), u.shape)",
      "u[i32(u[0])] + roll(u, 1, 0)",
      "s = " ROLLED "; tan(sin(s) ** tanh(u)) + erf(exp(u)) * log(u) / atan(s)",
  };
  afc_dims grid = grid_of(&heat);
  int64_t side = (int64_t)sqrt((double)(grid.at[0] * grid.at[1])) + 1;
  FOR_EACH (text, texts)
    assert_goes_step_by_step(&(body){"u", {*text}, "", .dtype = AFC_F32}, AFC_DIMS(side, side));
  assert_goes_step_by_step(&heat, AFC_DIMS(100, 360));
  set_option(FAST_MATH, 1);
  assert_goes_step_by_step(&heat, grid);
}
