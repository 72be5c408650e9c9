/* Loops that afc_iterate runs as one kernel, beside the same loops written by hand. */
#include "harness/native.h"
#include "harness/timing.h"

#include <math.h>

#pragma GCC diagnostic ignored "-Wunused-parameter" /* the hand-written loops share one list */
#include "native/loop_kernels.cu"

extern const char embedded_native_loop_kernels[];

#define EXPR(text, ...) afc_expr(text, AFC_ARRAYS(__VA_ARGS__))

enum { MAX_ARRAYS = 7 };

static const column columns[] = {{"name", "loop", -13, 0}, {"lanes", "lanes", 8, 0},
                                 {"steps", "steps", 7, 0}, {"launches", "launches", 8, 0},
                                 {"us", "us", 11, 1},      {"plain_us", "by hand us", 11, 1},
                                 {"ratio", "ratio", 6, 2}, {.key = NULL}};

/* Each argument is a formula of the inputs x and y, and the noises z and w, or else of the results
 * of the loop before. Each result is a formula that comes after `head`. */
typedef struct loop {
  afc_loop kind;
  const char *arguments[MAX_ARRAYS], *head, *results[MAX_ARRAYS];
} loop;

#define NEXT_TIME \
  "where(e <= 1, t + s, t)", "s * minimum(0.9 / sqrt(e), 2)", "(e <= 1) & (t + s >= 1)"
// clang-format off
#define SWEEP_DOWN(x, y)                                                  \
  {{.carried = 2, .sliced = 2}, {"0 * " x "[0]", "0 * " x "[0]", x, y},   \
   "c, d, a, b: p = 4 + b - a*c;", {"b / p", "(a - a*d) / p", "b / p", "(a - a*d) / p"}}
#define SWEEP_BACK                                                        \
  {{.carried = 1, .sliced = 2, .reverse = true}, {"0 * x", "z", "w"},     \
   "u, c, d:", {"d - c*u", "d - c*u"}}
// clang-format on

static const loop
    heston_loops[2] = {{{.carried = 2, .sliced = 2},
                        {"x", "0*x + 0.04", "z", "w"},
                        "s, v, z, w: r = sqrt(v * 0.01);",
                        {"s * exp((0.03 - 0.5*v) * 0.01 + r*z)",
                         "maximum(v + 0.02 * (0.04 - v) + 0.3 * r * (0.714*w - 0.7*z), 0)"}}},
    thomas_loops[2] = {SWEEP_DOWN("x", "y"), SWEEP_BACK},
    thomas_row_loops[2] = {SWEEP_DOWN("x.T", "y.T"), SWEEP_BACK},
    lorenz_loops[2] =
        {{{.carried = 5, .until = true},
          {"x", "y", "0*x + 20", "0*x", "0*x + 0.01"},
          "u, v, w, t, h: s = minimum(h, 1 - t); a = 10*(v-u); b = u*(28-w)-v; c = u*v-2.5*w;"
          "p = u + s*a; q = v + s*b; r = w + s*c; d = 10*(q-p); f = p*(28-r)-q; g = p*q-2.5*r;"
          "e = s * sqrt(1e-12 + square(d-a) + square(f-b) + square(g-c)) * 500;",
          {"where(e <= 1, u + s*0.5*(a+d), u)", "where(e <= 1, v + s*0.5*(b+f), v)",
           "where(e <= 1, w + s*0.5*(c+g), w)", NEXT_TIME}}},
    lorenz_row_loops[2] = {{{.carried = 3, .until = true},
                            {"stack([x, y, 0*x + 20], 1)", "0*x[:,None]", "0*x[:,None] + 0.01"},
                            "u, t, h: s = minimum(h, 1 - t); x = u[:,0]; y = u[:,1]; z = u[:,2];"
                            "a = stack([10*(y-x), x*(28-z)-y, x*y-2.5*z], 1);"
                            "p = u + s*a; x = p[:,0]; y = p[:,1]; z = p[:,2];"
                            "d = stack([10*(y-x), x*(28-z)-y, x*y-2.5*z], 1);"
                            "e = s * sqrt(1e-12 + sum(square(d-a), 1)[:,None]) * 500;",
                            {"where(e <= 1, u + s*0.5*(a+d), u)", NEXT_TIME}}},
    costas_loops[2] = {{{.carried = 2, .sliced = 2},
                        {"0*x[0]", "0*x[0]", "x", "y"},
                        "p, r, x, y: c = cos(p); s = sin(p); re = x*c + y*s; e = re * (y*c - x*s);"
                        "rate = r + 0.0001*e;",
                        {"p + (rate + 0.05*e)", "rate", "re"}}},
    biquad_loops[2] = {{{.carried = 2, .sliced = 1},
                        {"0*x[0]", "0*x[0]", "x"},
                        "u, v, x: y = 0.2*x + u;",
                        {"0.4*x + 0.6*y + v", "0.2*x - 0.3*y", "y"}}},
    mandelbrot_loops[2] = {{{.carried = 3, .until = true},
                            {"0*x", "0*x", "0*x", "3 * (x - 0.7)", "y"},
                            "n, a, b, c, d: re = a*a - b*b + c; im = 2*a*b + d;",
                            {"n + 1", "re", "im", "re*re + im*im > 4"}}};

/* Of the inputs. With one row the answer is the first carried array, and otherwise the stack. */
typedef enum layout { ONE_ROW, ROW_A_STEP, ROW_A_LANE } layout;

#define BY_HAND(name) #name, name
static const struct row {
  const char *name;
  const loop *loops;
  const char *kernel;
  void (*plain)(PARAMETERS);
  layout layout;
  int lanes, steps;
} rows[] = {{"heston", heston_loops, BY_HAND(heston), ONE_ROW, 1000000, 100},
            {"thomas", thomas_loops, BY_HAND(thomas), ROW_A_STEP, 4096, 4096},
            {"thomas_rows", thomas_row_loops, BY_HAND(thomas_along_rows), ROW_A_LANE, 4096, 4096},
            {"thomas_odd", thomas_row_loops, BY_HAND(thomas_along_rows), ROW_A_LANE, 100003, 201},
            {"lorenz", lorenz_loops, BY_HAND(lorenz), ONE_ROW, 100000, 10000},
            {"lorenz_rows", lorenz_row_loops, BY_HAND(lorenz), ONE_ROW, 100000, 10000},
            {"costas", costas_loops, BY_HAND(costas), ROW_A_STEP, 8, 20000},
            {"costas_one", costas_loops, BY_HAND(costas), ROW_A_STEP, 1, 20000},
            {"biquad_one", biquad_loops, BY_HAND(biquad), ROW_A_STEP, 1, 48000},
            {"biquad_few", biquad_loops, BY_HAND(biquad), ROW_A_STEP, 6, 48000},
            {"biquad_many", biquad_loops, BY_HAND(biquad), ROW_A_STEP, 200003, 301},
            {"mandelbrot", mandelbrot_loops, BY_HAND(mandelbrot), ONE_ROW, 1000003, 256}};

typedef struct run {
  bench *bench;
  const struct row *row;
  struct arrays arrays;
  void *kernel;
  afc_array inputs[4], arguments[MAX_ARRAYS], answer;
  afc_function bodies[2];
} run;

static size_t count_texts(const char *const *texts) {
  size_t count = 0;
  while (count < MAX_ARRAYS && texts[count])
    count++;
  return count;
}

static afc_array formula_of(const char *head, const char *text, size_t count, const afc_array *of) {
  char whole[1024];
  snprintf(whole, sizeof whole, "%s %s", head, text);
  return afc_expr(whole, count, of);
}

static void find_arguments(const loop *l, const afc_array *from, afc_array *arguments) {
  for (size_t i = 0; i < count_texts(l->arguments); i++)
    arguments[i] = formula_of("x, y, z, w:", l->arguments[i], 4, from);
}

static afc_function compile_body(afc_context *context, const loop *l, const afc_array *arguments) {
  afc_array placeholders[MAX_ARRAYS], results[MAX_ARRAYS];
  size_t count = count_texts(l->arguments);
  for (size_t i = 0; i < count; i++) {
    bool is_sliced = i >= l->kind.carried && i < l->kind.carried + l->kind.sliced;
    afc_array like = is_sliced ? EXPR("a: a[0]", arguments[i]) : arguments[i];
    placeholders[i] = afc_placeholder(context, AFC_F32, afc_shape(like));
  }
  for (size_t i = 0; i < count_texts(l->results); i++)
    results[i] = formula_of(l->head, l->results[i], count, placeholders);
  return afc_compile(count, placeholders, count_texts(l->results), results);
}

static afc_status call_afc(void *state) {
  run *r = state;
  afc_context *context = r->bench->context;
  afc_scope scope = afc_scope_begin(context);
  afc_array results[MAX_ARRAYS], later[MAX_ARRAYS];
  afc_release(r->answer);
  for (int i = 0; i < 2 && r->row->loops[i].head; i++) {
    loop l = r->row->loops[i];
    if (i)
      find_arguments(&l, results, later);
    if (!r->bodies[i].opaque[0] && !r->bodies[i].opaque[1])
      r->bodies[i] = compile_body(context, &l, i ? later : r->arguments);
    l.kind.steps = r->arrays.steps;
    afc_iterate(r->bodies[i], l.kind, count_texts(l.results), results, count_texts(l.arguments),
                i ? later : r->arguments);
    r->answer = results[r->row->layout == ONE_ROW ? 0 : l.kind.carried];
  }
  afc_status status = afc_eval(r->answer = afc_keep(r->answer));
  afc_scope_end(scope);
  return status;
}

static afc_status call_native(void *state) {
  run *r = state;
  struct arrays a = r->arrays;
  int threads = a.n < 1 << 16 ? 32 : 128;
  if (r->bench->on_gpu) {
    gpu_launch(r->kernel, (size_t)(a.n + threads - 1) / threads, threads, &a,
               afc_stream(r->bench->context));
    return AFC_OK;
  }
#pragma omp parallel for schedule(dynamic, 8) num_threads(r->bench->threads) if (a.n > GROUP)
  for (int first = 0; first < a.n; first += GROUP)
    r->row->plain(a.x, a.y, a.out, a.spare, a.n, a.steps, a.seed, first,
                  a.n - first < GROUP ? a.n - first : GROUP);
  return AFC_OK;
}

static void make_inputs(run *r) {
  afc_context *context = r->bench->context;
  int n = r->arrays.n, steps = r->arrays.steps;
  afc_dims shapes[] = {AFC_DIMS(n), AFC_DIMS(steps, n), AFC_DIMS(n, steps)};
  for (int i = 0; i < 2; i++) {
    r->inputs[i] = afc_random_uniform(context, 7 + i, AFC_F32, shapes[r->row->layout]);
    r->inputs[2 + i] = afc_random_normal(context, r->arrays.seed + i, AFC_F32, AFC_DIMS(steps, n));
  }
  r->arrays.x = afc_data(r->inputs[0]);
  r->arrays.y = afc_data(r->inputs[1]);
  const loop *l = r->row->loops;
  find_arguments(l, r->inputs, r->arguments);
  require(afc_eval_many(l->kind.carried, r->arguments));
}

/* The two round their functions differently, which a few lanes may magnify. */
static bool agrees(run *r, afc_dims shape) {
  double gap = NAN;
  afc_array plain = afc_wrap(r->bench->context, r->arrays.out, AFC_F32, shape, NULL);
  afc_array own =
      afc_shape(r->answer).count > shape.count ? EXPR("a: a[:, 0]", r->answer) : r->answer;
  require(afc_item(EXPR("a, b: astype(mean(abs(a - b)) / mean(abs(b)), f64)", own, plain), &gap));
  if (!(gap < 1e-3))
    bench_fail(r->bench, "%s differs from the hand-written loop by %g", r->row->name, gap);
  return gap < 1e-3;
}

static void run_row(run r) {
  bench *b = r.bench;
  size_t n = (size_t)r.arrays.n, steps = r.row->layout == ONE_ROW ? 1 : (size_t)r.arrays.steps;
  afc_scope scope = afc_scope_begin(b->context);
  make_inputs(&r);
  r.arrays.out = native_allocate(b, n * steps * sizeof(float));
  r.arrays.spare = native_allocate(b, n * steps * sizeof(float));
  require(afc_sync(b->context));
  call_native(&r);
  results_text(&b->results, "name", r.row->name);
  results_number(&b->results, "lanes", (double)n);
  results_number(&b->results, "steps", r.arrays.steps);
  if (bench_ok(b, r.row->name, call_afc(&r)) &&
      agrees(&r, r.row->layout == ONE_ROW ? AFC_DIMS(n) : AFC_DIMS(steps, n))) {
    int64_t launches = -afc_get_counter(b->context, AFC_COUNTER_LAUNCHES);
    require(call_afc(&r));
    launches += afc_get_counter(b->context, AFC_COUNTER_LAUNCHES);
    double own, plain;
    rest_native_threads();
    require(time_job(b, (job){call_afc, &r, .native = false}, &own));
    require(time_job(b, (job){call_native, &r, .native = true}, &plain));
    results_number(&b->results, "launches", (double)launches);
    results_number(&b->results, "us", 1e6 * own);
    results_number(&b->results, "plain_us", 1e6 * plain);
    results_number(&b->results, "ratio", own / plain);
  }
  results_end_row(&b->results, true);
  afc_release(r.answer);
  afc_scope_end(scope);
  native_free(b, r.arrays.out);
  native_free(b, r.arrays.spare);
}

int main(int argc, char **argv) {
  bench b = {.name = "loop_kernels",
             .summary =
                 "Times loops whose lanes keep to themselves, beside hand-written CUDA or C.",
             .columns = columns,
             .batch_us = 10000};
  bool chosen[COUNT(rows)];
  int64_t shrink = 1;
  const flag flags[] = {{"loops", "The loops to run", .list = CHOICES(rows, chosen)},
                        SHRINK_FLAG(shrink),
                        BATCH_FLAG(b),
                        INDEX_BITS_FLAG(b),
                        END_OF_FLAGS};
  bench_parse(&b, flags, argc, argv);
  bench_start(&b);
  void *module =
      b.on_gpu ? gpu_build(embedded_native_loop_kernels, NULL, b.gpu.architecture) : NULL;
  for (const struct row *row = rows; row < rows + COUNT(rows); row++) {
    int lanes = row->lanes > GROUP ? (int)ceil(row->lanes / (double)shrink) : row->lanes;
    if (chosen[row - rows])
      run_row((run){&b,
                    row,
                    {.n = lanes, row->steps, .seed = 1},
                    .kernel = module ? gpu_kernel(module, row->kernel) : NULL});
  }
  return bench_finish(&b);
}
