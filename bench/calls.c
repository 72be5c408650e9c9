/* What functions and loops cost besides their arithmetic. Every case is a chain of links, each of
 * which is one small kernel, since each of its results needs all those of the one before. */
#include "harness/check.h"
#include "harness/inputs.h"
#include "harness/timing.h"

#include <math.h>

static const column columns[] = {{"name", "case", -15, 0},
                                 {"us", "us", 8, 2},
                                 {"unit", "for", -20, 0},
                                 {"whole_us", "whole us", 9, 2},
                                 {"launches", "kernels", 7, 0},
                                 {"bytes", "peak bytes", 10, 0},
                                 {.key = NULL}};

enum { LENGTH = 64, INPUTS = 3, WARMING_CALLS = 9, TIMED_CALLS = 51, RISES = 8 };

typedef enum kind { INPUT, LITERAL, CONSTANTS, STEPS, UNTIL } kind;

static const struct row {
  const char *name;
  kind kind;
  int links;     /* of a loop's step */
  int64_t steps; /* 0 for those of the flag */
} rows[] = {{"call_input", INPUT, 0, 0},         {"call_literal", LITERAL, 0, 0},
            {"call_constants", CONSTANTS, 0, 0}, {"step_of_1", STEPS, 1, 0},
            {"step_of_2", STEPS, 2, 0},          {"step_of_8", STEPS, 8, 0},
            {"ten_steps_of_2", STEPS, 2, 10},    {"until", UNTIL, 2, 0}};

/* ---- The chain, and its answer. The numbers are whole, so both are exact. ---- */

static afc_array add_link(afc_array y, afc_array rise) {
  return afc_expr("y, i, rise: max(y - abs(i[:, None] - i), 1) + rise",
                  AFC_ARRAYS(y, afc_arange(afc_context_of(y), 0, LENGTH, 1, AFC_F32), rise));
}

static void fill_first(float y[LENGTH], int seed) {
  for (int i = 0; i < LENGTH; i++)
    y[i] = (float)(hash((uint64_t)seed * LENGTH + (uint64_t)i) % 100);
}

static afc_array first_array(const bench *b, int seed) {
  float y[LENGTH];
  fill_first(y, seed);
  return afc_from_host(b->context, y, AFC_F32, AFC_DIMS(LENGTH));
}

/* After the first link no element is more than 1 below its neighbour, so the others only add. */
typedef struct chain {
  float first[LENGTH];
  double rise; /* of all the links */
} chain;

static double chain_value(const void *state, const int64_t *at) {
  const chain *c = state;
  double most = -INFINITY;
  for (int i = 0; i < LENGTH; i++)
    most = fmax(most, c->first[i] - fabs((double)(*at - i)));
  return most + c->rise;
}

static void check_chain(bench *b, const char *name, afc_array result, int seed, int64_t rise) {
  chain c = {.rise = (double)rise};
  fill_first(c.first, seed);
  check_result(b, name, result, (expectation){AFC_F32, AFC_DIMS(LENGTH), 0, chain_value, &c});
}

static double launches(const bench *b) {
  return (double)afc_get_counter(b->context, AFC_COUNTER_LAUNCHES);
}

/* ---- Calls ---- */

static afc_function compile_chain(const bench *b, kind kind, int64_t links) {
  afc_array arguments[] = {afc_placeholder(b->context, AFC_F32, AFC_DIMS(LENGTH)),
                           afc_placeholder(b->context, AFC_I64, AFC_NO_DIMS)};
  afc_array y = arguments[0], rises = afc_arange(b->context, 0, RISES, 1, AFC_F32);
  afc_array rise = kind == LITERAL ? afc_expr("rises, i: rises[i]", AFC_ARRAYS(rises, arguments[1]))
                                   : afc_int(1);
  for (; links > 0; links--)
    y = add_link(y, kind == CONSTANTS ? afc_from_host(b->context, &(float){1}, AFC_F32, AFC_NO_DIMS)
                                      : rise);
  return afc_compile(kind == LITERAL ? 2 : 1, arguments, AFC_ARRAYS(y));
}

/* The device is idle at the start of each call, so the host never waits for room in its queue. */
static void measure_call(bench *b, const struct row *row, int64_t links) {
  afc_function f = compile_chain(b, row->kind, links);
  afc_array inputs[INPUTS], y;
  for (int i = 0; i < INPUTS; i++)
    inputs[i] = first_array(b, i);
  double host[TIMED_CALLS], whole[TIMED_CALLS], before = launches(b);
  for (int call = 0; call < WARMING_CALLS + TIMED_CALLS; call++) {
    afc_scope scope = afc_scope_begin(b->context);
    afc_array arguments[] = {inputs[call % INPUTS], afc_int(call % RISES)};
    double start = now();
    require(afc_call(f, 1, &y, row->kind == LITERAL ? 2 : 1, arguments));
    require(afc_eval(y));
    host[call % TIMED_CALLS] = now() - start;
    require(afc_sync(b->context));
    whole[call % TIMED_CALLS] = now() - start;
    if (call == WARMING_CALLS + TIMED_CALLS - 1) {
      results_number(&b->results, "launches", (launches(b) - before) / (call + 1));
      check_chain(b, row->name, y, call % INPUTS,
                  links * (row->kind == LITERAL ? call % RISES : 1));
    }
    afc_scope_end(scope);
  }
  results_number(&b->results, "us", 1e6 * median(TIMED_CALLS, host));
  results_text(&b->results, "unit", "a call, on the host");
  results_number(&b->results, "whole_us", 1e6 * median(TIMED_CALLS, whole));
  require(afc_function_release(f));
}

/* ---- Loops ---- */

typedef struct outcome {
  double us, launches, bytes; /* the first two for a step */
} outcome;

/* For the row `until`, the step also counts. With the test, it is the count that ends the loop. */
static outcome run_loop(bench *b, const struct row *row, int64_t steps, bool tests) {
  afc_array arguments[] = {afc_placeholder(b->context, AFC_F32, AFC_DIMS(LENGTH)),
                           afc_placeholder(b->context, AFC_I64, AFC_NO_DIMS)};
  afc_array count = afc_add(arguments[1], afc_int(1)), first = first_array(b, 0), last[3];
  afc_array results[] = {arguments[0], count, afc_equal(count, afc_int(steps))};
  for (int i = 0; i < row->links; i++)
    results[0] = add_link(results[0], afc_int(1));
  afc_loop loop = {tests ? 2 * steps : steps, row->kind == UNTIL ? 2 : 1, .until = tests};
  afc_function step = afc_compile(loop.carried, arguments, loop.carried + tests, results);
  double times[BATCHES], before = launches(b);
  outcome found = {0};
  for (int run = 0; run <= BATCHES; run++) { /* the last takes the place of the first's time */
    afc_scope scope = afc_scope_begin(b->context);
    double start = now();
    require(afc_iterate(step, loop, loop.carried + tests, last, loop.carried,
                        (afc_array[]){first, afc_int(0)}));
    require(afc_eval(last[0]));
    require(afc_sync(b->context));
    times[run % BATCHES] = now() - start;
    if (run == BATCHES) {
      found = (outcome){1e6 * median(BATCHES, times) / (double)steps,
                        (launches(b) - before) / (double)((BATCHES + 1) * steps),
                        (double)afc_get_counter(b->context, AFC_COUNTER_BYTES_PEAK)};
      check_chain(b, row->name, last[0], 0, steps * row->links);
    }
    afc_scope_end(scope);
  }
  require(afc_function_release(step));
  return found;
}

static void measure_loop(bench *b, const struct row *row, int64_t steps) {
  bool tests = row->kind == UNTIL;
  outcome plain = run_loop(b, row, steps, false);
  outcome own = tests ? run_loop(b, row, steps, true) : plain;
  results_number(&b->results, "us", tests ? own.us - plain.us : own.us / plain.launches);
  results_text(&b->results, "unit", tests ? "the test of a step" : "a kernel");
  results_number(&b->results, "whole_us", own.us);
  results_number(&b->results, "launches", plain.launches);
  results_number(&b->results, "bytes", tests ? NAN : own.bytes);
}

int main(int argc, char **argv) {
  bench b = {.name = "calls",
             .summary = "What a call of a function costs the host, and a small step of a loop the\n"
                        "device. The whole time is that of a call and its wait, or of a step.",
             .columns = columns};
  int64_t links = 300, steps = 10000;
  bool chosen[COUNT(rows)];
  const flag flags[] = {{"rows", "The cases to run", .list = CHOICES(rows, chosen)},
                        {"kernels", "Kernels in a function", .number = &links, 1, 10000},
                        {"steps", "Steps of a loop", .number = &steps, 1, 1000000},
                        END_OF_FLAGS};
  bench_parse(&b, flags, argc, argv);
  bench_start(&b);
  for (const struct row *row = rows; row < rows + COUNT(rows); row++) {
    if (!chosen[row - rows])
      continue;
    require(afc_trim(b.context));
    afc_scope scope = afc_scope_begin(b.context);
    results_text(&b.results, "name", row->name);
    if (row->kind < STEPS)
      measure_call(&b, row, links);
    else
      measure_loop(&b, row, row->steps ? row->steps : steps);
    afc_scope_end(scope);
    results_end_row(&b.results, true);
  }
  return bench_finish(&b);
}
