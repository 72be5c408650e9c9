/* Looks for cliffs: runs each workload with its sizes, alignment, dtype, layout and data
 * perturbed, and lists the cases that fall furthest below the copy limit. */
#include "problems/problem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const variation perturbations[] = {
    {"plus_1", .grow = 1},
    {"minus_1", .grow = -1},
    {"prime", .prime = true},
    {"unaligned", .unaligned = true},
    {"f64", .retyped = true, .dtype = AFC_F64},
    {"f16", .retyped = true, .dtype = AFC_F16},
    {"reversed", .reversed = true},
    {"transposed", .transposed = true},
    {"tenth", .shrink = 10},
    {.name = "random"}, /* what the next four are compared with */
    {"ascending", .pattern = ASCENDING},
    {"descending", .pattern = DESCENDING},
    {"equal", .pattern = ALL_EQUAL},
    {"skewed", .pattern = SKEWED},
};

static const column columns[] = {
    {"name", "", 0, 0}, {"perturbation", "", 0, 0}, {"megabytes", "", 0, 0}, {"us", "", 0, 0},
    {"gbps", "", 0, 0}, {"copy_percent", "", 0, 0}, {"launches", "", 0, 0},  {.key = NULL}};

enum { WORST_SHOWN = 8, CELL = 16 };
/* Only cases above this size are judged: below it, launches and caches set the time. */
static const double least_judged_bytes = 100e6, least_good_share = 0.8;

typedef struct finding {
  char name[sizeof((problem){0}.name)];
  double share, seconds;
  int launches;
} finding;

typedef struct findings {
  int count;
  finding at[WORKLOAD_COUNT * COUNT(perturbations)];
  double random_seconds; /* of the present workload */
  finding slowest_data;  /* whose share is of the speed on random data */
} findings;

static bool is_random(const variation *v) { return strcmp(v->name, "random") == 0; }

static bool changes(const variation *v, const workload *w) {
  if (v->pattern != UNIFORM || is_random(v))
    return w->depends_on_data;
  if (w->is_fixed && (v->retyped || v->reversed || v->transposed))
    return false;
  if (v->retyped && v->dtype == AFC_F16 && w->needs_f32)
    return false;
  return strchr(w->inputs[0].shape, ',') || !(v->reversed || v->transposed);
}

static void compare_with_random(const problem *p, double seconds, findings *judged) {
  finding *slowest = &judged->slowest_data;
  double share = judged->random_seconds / seconds;
  if (is_random(&p->variation)) {
    judged->random_seconds = seconds;
  } else if (p->variation.pattern != UNIFORM && share > 0 &&
             (!slowest->share || share < slowest->share)) {
    slowest->share = share;
    memcpy(slowest->name, p->name, sizeof slowest->name);
  }
}

/* Writes the case's cell of the table. */
static void run_case(bench *b, const workload *w, variation v, findings *judged, char *cell) {
  results_text(&b->results, "name", w->name);
  results_text(&b->results, "perturbation", v.name);
  problem p;
  double seconds;
  if (problem_make(&p, b, w, v) && problem_check(&p) && problem_time(&p, &seconds)) {
    double share = problem_report(&p, seconds);
    compare_with_random(&p, seconds, judged);
    if (isnan(share))
      snprintf(cell, CELL, seconds < 1e-3 ? "%.1fus" : "%.1fms",
               seconds * (seconds < 1e-3 ? 1e6 : 1e3));
    else
      snprintf(cell, CELL, "%.0f", 100 * share);
    if (!isnan(share) && p.bytes > least_judged_bytes) {
      finding *f = &judged->at[judged->count++];
      *f = (finding){.share = share, .seconds = seconds, .launches = p.launches};
      memcpy(f->name, p.name, sizeof f->name);
    }
  }
  if (b->results.note_key)
    snprintf(cell, CELL, "%s", b->results.note_key);
  problem_free(&p);
  results_end_row(&b->results, false);
}

static int worst_first(const void *left, const void *right) {
  double a = ((const finding *)left)->share, b = ((const finding *)right)->share;
  return (a > b) - (a < b);
}

static void print_worst(const bench *b, findings *judged) {
  qsort(judged->at, judged->count, sizeof *judged->at, worst_first);
  if (judged->slowest_data.share)
    bench_print(b, "The hardest data, %s, take %.2f times as long as random ones.\n",
                judged->slowest_data.name, 1 / judged->slowest_data.share);
  if (judged->count == 0)
    return;
  int cliffs = 0;
  while (cliffs < judged->count && judged->at[cliffs].share < least_good_share)
    cliffs++;
  bench_print(b, "%d of %d cases bound by memory and above %.0f MB fall below %.0f%%. The worst:\n",
              cliffs, judged->count, least_judged_bytes / 1e6, 100 * least_good_share);
  for (const finding *f = judged->at;
       f < judged->at + judged->count && f < judged->at + WORST_SHOWN; f++)
    bench_print(b, "  %-24s %5.1f%% %9.1f us, kernels: %d\n", f->name, 100 * f->share,
                1e6 * f->seconds, f->launches);
}

static int cell_width(const variation *v) { return strlen(v->name) > 6 ? (int)strlen(v->name) : 6; }

int main(int argc, char **argv) {
  bench b = {.name = "sweep",
             .summary =
                 "Perturbs each workload and shows its percentage of the copy limit, or its\n"
                 "time where memory is not the bound. Then lists the worst cases.",
             .columns = columns,
             .batch_us = 4000};
  bool rows[WORKLOAD_COUNT], chosen[COUNT(perturbations)];
  int64_t shrink = 1;
  const flag flags[] = {
      ROWS_FLAG(rows),
      {"perturbations", "The changes to try", .list = CHOICES(perturbations, chosen)},
      SHRINK_FLAG(shrink),
      INDEX_BITS_FLAG(b),
      FAST_MATH_FLAG(b),
      BATCH_FLAG(b),
      END_OF_FLAGS};
  bench_parse(&b, flags, argc, argv);
  bench_start(&b);

  bench_print(&b, "%-13s", "% of the copy");
  for (int k = 0; k < COUNT(perturbations); k++)
    if (chosen[k])
      bench_print(&b, " %*s", cell_width(&perturbations[k]), perturbations[k].name);
  bench_print(&b, "\n");
  static findings judged;
  for (const workload *w = workloads; w < workloads + WORKLOAD_COUNT; w++) {
    if (!rows[w - workloads] || !runs_on(&b, w))
      continue;
    judged.random_seconds = 0;
    char line[CELL * (COUNT(perturbations) + 1)];
    int length = sprintf(line, "%-13s", w->name);
    for (int k = 0; k < COUNT(perturbations); k++) {
      variation v = perturbations[k];
      v.shrink = shrink * (v.shrink ? v.shrink : 1);
      char cell[CELL] = "-";
      if (chosen[k] && changes(&v, w))
        run_case(&b, w, v, &judged, cell);
      if (chosen[k])
        length += sprintf(line + length, " %*s", cell_width(&v), cell);
    }
    bench_print(&b, "%s\n", line);
  }
  print_worst(&b, &judged);
  return bench_finish(&b);
}
