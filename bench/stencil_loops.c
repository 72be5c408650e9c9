/* Time steps on grids that exceed the cache: afc_iterate, which takes several steps for each pass
 * over memory, beside the same steps as calls and a copy of the carried arrays. */
#include "harness/timing.h"

#include <math.h>

#define LAPLACIAN(u) \
  "(roll(" u ", 1, 0) + roll(" u ", -1, 0) + roll(" u ", 1, 1) + roll(" u ", -1, 1) - 4 * " u ")"
#define AROUND(p) p "[:-2, 1:-1] + " p "[2:, 1:-1] + " p "[1:-1, :-2] + " p "[1:-1, 2:]"
#define FIXED_HEAT "u: c = u[1:-1, 1:-1]; u[1:-1, 1:-1] = c + 0.2 * (" AROUND("u") " - 4 * c); u"
#define PADDED_HEAT(mode) "u: p = pad(u, 1, '" mode "'); u + 0.2 * (" AROUND("p") " - 4 * u)"

typedef enum second_argument { NONE, GRID, MASK, WEIGHTS } second_argument;

/* A formula for each carried array. A further argument stays the same. */
// clang-format off
static const struct problem {
  const char *name;
  afc_dtype dtype;
  afc_dims grid;
  second_argument second;
  const char *texts[2];
} problems[] = {
  {"heat_fixed", AFC_F32, {2, {16384, 16384}}, NONE, {FIXED_HEAT}},
  {"heat_periodic", AFC_F32, {2, {16384, 16384}}, NONE, {"u: u + 0.2 * " LAPLACIAN("u")}},
  {"heat_zero", AFC_F32, {2, {16384, 16384}}, NONE, {PADDED_HEAT("constant")}},
  {"heat_mask", AFC_F32, {2, {16384, 16384}}, MASK,
   {"u, m: where(m, u + 0.2 * " LAPLACIAN("u") ", u)"}},
  {"heat_odd", AFC_F32, {2, {12001, 15003}}, NONE, {PADDED_HEAT("reflect")}},
  {"heat_small", AFC_F32, {2, {4096, 4096}}, NONE, {FIXED_HEAT}},
  {"heat_f64", AFC_F64, {2, {8192, 16384}}, NONE, {FIXED_HEAT}},
  {"heat_1d", AFC_F32, {1, {1 << 28}}, NONE, {"u: u[1:-1] += 0.2 * (u[:-2] + u[2:] - 2 * u[1:-1]); u"}},
  {"heat_3d", AFC_F32, {3, {512, 512, 512}}, NONE,
   {"u: u + 0.1 * (roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1)"
    "+ roll(u, 1, 2) + roll(u, -1, 2) - 6 * u)"}},
  {"heat_3d_fixed", AFC_F32, {3, {512, 512, 512}}, NONE,
   {"u: c = u[1:-1, 1:-1, 1:-1]; u[1:-1, 1:-1, 1:-1] = c + 0.1 * (u[:-2, 1:-1, 1:-1]"
    "+ u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, 1:-1, :-2]"
    "+ u[1:-1, 1:-1, 2:] - 6 * c); u"}},
  {"wave", AFC_F32, {2, {8192, 16384}}, GRID, {"u, old: 2 * u - old + 0.2 * " LAPLACIAN("u"), "u, old: u"}},
  {"jacobi", AFC_F32, {2, {8192, 16384}}, GRID,
   {"u, f: u[1:-1, 1:-1] = 0.25 * (" AROUND("u") " + f[1:-1, 1:-1]); u"}},
  {"nine_points", AFC_F32, {2, {8192, 16384}}, WEIGHTS,
   {"u, w: correlate(u, w, mode='nearest')"}},
  {"radius_2", AFC_F32, {2, {8192, 16384}}, NONE,
   {"u: u + 0.2 * " LAPLACIAN("u") " - 0.01 * (roll(u, 2, 0) + roll(u, -2, 0) + roll(u, 2, 1)"
    "+ roll(u, -2, 1) - 4 * u)"}},
  {"gray_scott", AFC_F32, {2, {8192, 8192}}, GRID,
   {"u, v: u + 0.1 * " LAPLACIAN("u") " - 0.1 * u * v * v + 0.04 * (1 - u)",
    "u, v: v + 0.05 * " LAPLACIAN("v") " + 0.1 * u * v * v - 0.1 * v"}},
  {"life", AFC_U8, {2, {16384, 16384}}, NONE,
   {"u: a = u + roll(u, 1, 0) + roll(u, -1, 0); n = a + roll(a, 1, 1) + roll(a, -1, 1);"
    "u8((n == 3) | ((n == 4) & (u == 1)))"}},
};
// clang-format on

static const column columns[] = {{"name", "problem", -13, 0},    {"points", "points", 9, 0},
                                 {"launches", "launches", 8, 0}, {"first_ms", "first ms", 8, 0},
                                 {"step_us", "step us", 8, 0},   {"single_us", "single us", 9, 0},
                                 {"copy_us", "copy us", 8, 0},   {"speedup", "speedup", 7, 2},
                                 {"copies", "copies", 6, 2},     {.key = NULL}};

typedef struct run {
  bench *bench;
  afc_function step;
  size_t carried, count;
  int64_t steps;
  afc_array arguments[2];
} run;

/* Each leaves the last state in `state`, and gives the seconds of a step. */
static double time_steps(const run *r, bool is_loop, afc_array *state) {
  afc_context *context = r->bench->context;
  afc_array next[2];
  for (size_t i = 0; i < r->count; i++) {
    afc_release(state[i]);
    state[i] = afc_keep(r->arguments[i]);
  }
  require(afc_sync(context));
  double start = now();
  for (int64_t done = 0; done < r->steps; done += is_loop ? r->steps : 1) {
    afc_scope scope = afc_scope_begin(context);
    require(is_loop ? afc_iterate(r->step, (afc_loop){r->steps, .carried = r->carried}, r->carried,
                                  next, r->count, state)
                    : afc_call(r->step, r->carried, next, r->count, state));
    for (size_t i = 0; i < r->carried; i++)
      require(afc_replace(&state[i], next[i]));
    require(afc_scope_end(scope));
  }
  require(afc_sync(context));
  return (now() - start) / (double)r->steps;
}

static void measure(const run *r, const char *name, int64_t repeats) {
  bench *b = r->bench;
  afc_array looped[2] = {0}, called[2] = {0};
  double first = time_steps(r, true, looped), step = INFINITY, single = INFINITY, differences;
  int64_t launches = afc_get_counter(b->context, AFC_COUNTER_LAUNCHES);
  for (int64_t i = 0; i < repeats; i++)
    step = fmin(step, time_steps(r, true, looped));
  launches = afc_get_counter(b->context, AFC_COUNTER_LAUNCHES) - launches;
  run warm_up = *r;
  warm_up.steps = 2;
  time_steps(&warm_up, false, called);
  for (int64_t i = 0; i < repeats; i++)
    single = fmin(single, time_steps(r, false, called));
  for (size_t i = 0; i < r->count; i++) {
    require(
        afc_item(afc_expr("a, b: sum(a != b)", AFC_ARRAYS(looped[i], called[i])), &differences));
    if (differences != 0)
      bench_fail(b, "%s: %.0f elements differ from those of single steps", name, differences);
    afc_release(looped[i]);
    afc_release(called[i]);
  }
  afc_array any = r->arguments[0];
  double bytes =
      (double)(afc_size(any) * (int64_t)(r->carried * afc_dtype_size(afc_dtype_of(any))));
  double copy = 2 * bytes / b->copy_rate;
  results_number(&b->results, "points", (double)afc_size(any));
  results_number(&b->results, "launches", (double)launches / (double)repeats);
  results_number(&b->results, "first_ms", 1e3 * (first - step) * (double)r->steps);
  results_number(&b->results, "step_us", 1e6 * step);
  results_number(&b->results, "single_us", 1e6 * single);
  results_number(&b->results, "copy_us", 1e6 * copy);
  results_number(&b->results, "speedup", single / step);
  results_number(&b->results, "copies", step / copy);
}

static afc_array make_argument(const bench *b, const struct problem *p, second_argument kind,
                               afc_dims grid) {
  static uint64_t seed;
  afc_array x =
      afc_random_uniform(b->context, seed++, AFC_F32, kind == WEIGHTS ? AFC_DIMS(3, 3) : grid);
  if (kind == MASK)
    return afc_greater(x, afc_float(0.01));
  return afc_astype(afc_expr(kind == WEIGHTS ? "x: x / sum(x)" : "x: x + 0.3", AFC_ARRAYS(x)),
                    p->dtype);
}

static void run_problem(run r, const struct problem *p, int64_t shrink, int64_t repeats) {
  bench *b = r.bench;
  afc_dims grid = p->grid;
  size_t count = p->second == NONE ? 1 : 2;
  double bytes = 5.0 * (double)(count * afc_dtype_size(p->dtype));
  for (int axis = 0; axis < grid.count; axis++) {
    grid.at[axis] = llround(fmax((double)grid.at[axis] / pow((double)shrink, 1.0 / grid.count), 4));
    bytes *= (double)grid.at[axis];
  }
  results_text(&b->results, "name", p->name);
  afc_scope scope = afc_scope_begin(b->context);
  if (bench_fits(b, p->name, bytes)) {
    afc_array placeholders[2], results[2];
    for (; r.count < count; r.count++) {
      afc_array a = r.arguments[r.count] = make_argument(b, p, r.count ? p->second : GRID, grid);
      placeholders[r.count] = afc_placeholder(b->context, afc_dtype_of(a), afc_shape(a));
    }
    require(afc_eval_many(r.count, r.arguments));
    for (; r.carried < 2 && p->texts[r.carried]; r.carried++)
      results[r.carried] = afc_expr(p->texts[r.carried], r.count, placeholders);
    r.step = afc_compile(r.count, placeholders, r.carried, results);
    measure(&r, p->name, repeats);
    require(afc_function_release(r.step));
  }
  afc_scope_end(scope);
  require(afc_trim(b->context));
  results_end_row(&b->results, true);
}

int main(int argc, char **argv) {
  bench b = {.name = "stencil_loops",
             .summary =
                 "Times a step of afc_iterate on large grids, beside the same step as a call.\n"
                 "'copies' is its time in copies of the carried arrays, and 'first ms' what\n"
                 "the first loop takes in addition. The two must give the same elements.",
             .columns = columns};
  bool chosen[COUNT(problems)];
  int64_t shrink = 1, steps = 48, repeats = 2;
  const flag flags[] = {
      {"problems", "The problems to run", .list = CHOICES(problems, chosen)},
      {"steps", "Of each loop", .number = &steps, 1, 1 << 20},
      {"repeats", "Timed runs, of which the best counts", .number = &repeats, 1, 100},
      SHRINK_FLAG(shrink),
      END_OF_FLAGS};
  bench_parse(&b, flags, argc, argv);
  bench_start(&b);
  for (int i = 0; i < COUNT(problems); i++)
    if (chosen[i])
      run_problem((run){&b, .steps = steps}, &problems[i], shrink, repeats);
  return bench_finish(&b);
}
