/* How the CPU back end scales: each workload on 1 to 16 threads, beside memcpy on as many. */
#include "harness/native.h"
#include "problems/problem.h"

#include <math.h>

enum { STEPS = 5 }; /* 1, 2, 4, 8 and 16 threads */

static const column columns[] = {{"name", "workload", -13, 0},
                                 {"us_1", "us on 1", 10, 1},
                                 {"speedup_2", "x on 2", 7, 2},
                                 {"speedup_4", "x on 4", 7, 2},
                                 {"speedup_8", "x on 8", 7, 2},
                                 {"speedup_16", "x on 16", 7, 2},
                                 {.key = NULL}};

static void use_threads(bench *b, int threads) {
  b->threads = threads;
  require(afc_set_option(b->context, AFC_OPTION_THREADS, threads));
}

static void end_row(results *r, int steps, const double *seconds) {
  for (int step = 0; step < steps; step++) {
    char key[32];
    snprintf(key, sizeof key, "us_%d", 1 << step);
    results_number(r, key, 1e6 * seconds[step]);
    snprintf(key, sizeof key, "speedup_%d", 1 << step);
    results_number(r, key, seconds[0] / seconds[step]);
  }
  results_end_row(r, true);
}

static void run_row(bench *b, const workload *w, int64_t shrink, int steps) {
  results_text(&b->results, "name", w->name);
  problem p;
  double seconds[STEPS];
  int done = 0;
  if (problem_make(&p, b, w, (variation){.shrink = shrink}))
    for (; done < steps; done++) {
      use_threads(b, 1 << done);
      if (!problem_check(&p) || !problem_time(&p, &seconds[done]))
        break;
    }
  problem_free(&p);
  end_row(&b->results, done, seconds);
}

int main(int argc, char **argv) {
  bench b = {.name = "scaling",
             .summary =
                 "Times each workload on 1, 2, 4, 8 and 16 CPU threads, as far as --threads\n"
                 "goes, and shows the speed-up over one thread.",
             .columns = columns,
             .device = "cpu",
             .batch_us = 10000};
  bool rows[WORKLOAD_COUNT];
  int64_t shrink = 1;
  const flag flags[] = {ROWS_FLAG(rows), SHRINK_FLAG(shrink), FAST_MATH_FLAG(b), BATCH_FLAG(b),
                        END_OF_FLAGS};
  bench_parse(&b, flags, argc, argv);
  bench_open(&b);
  if (b.on_gpu)
    refuse_usage(b.name, "threads scale only on --device=cpu");
  bench_start(&b);

  int steps = (int)fmin(STEPS, log2(b.threads) + 1);
  double copy_seconds[STEPS];
  for (int step = 0; step < steps; step++) {
    use_threads(&b, 1 << step);
    copy_seconds[step] = 1e9 / measure_copy_rate(&b);
  }
  results_text(&b.results, "name", "memcpy, 1 GB");
  end_row(&b.results, steps, copy_seconds);
  for (int i = 0; i < WORKLOAD_COUNT; i++)
    if (rows[i] && runs_on(&b, &workloads[i]))
      run_row(&b, &workloads[i], shrink, steps);
  return bench_finish(&b);
}
