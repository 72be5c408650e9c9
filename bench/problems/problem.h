/* A workload made concrete on a device: sized, perhaps perturbed, with its inputs in memory. */
#ifndef BENCH_PROBLEM_H
#define BENCH_PROBLEM_H

#include "harness/check.h"
#include "workload.h"

/* A change to a workload. All zero is none. */
typedef struct variation {
  const char *name;
  int64_t shrink;  /* divides the number of elements */
  int64_t enlarge; /* multiplies the first extent */
  int grow;        /* added to each extent */
  bool prime;      /* each extent drops to a prime */
  bool unaligned;  /* each input starts one element into its buffer */
  bool retyped;
  afc_dtype dtype;
  bool reversed;   /* inputs and outputs have their axes in the opposite order */
  bool transposed; /* the first input is stored with its last two axes swapped */
  pattern pattern; /* of the first input */
} variation;

typedef struct problem {
  bench *bench;
  const workload *workload;
  variation variation;
  char name[64];
  int input_count, output_count;
  input inputs[MAX_INPUTS];
  afc_dtype dtype;
  afc_dims output_shape; /* before any reversal */
  double bytes;          /* each input once and each output once */
  double operations;     /* counted only if arithmetic is the bound */

  double *solution; /* if the workload is solved whole */

  /* Found by problem_check. */
  double call_seconds;
  int64_t compiles, launches, index_bits, peak_bytes;
  samples samples[MAX_OUTPUTS];
} problem;

#define ROWS_FLAG(chosen) \
  { "rows", "The workloads to run", .list = CHOICES(workloads, chosen) }
#define SHRINK_FLAG(shrink) \
  { "shrink", "Divide the number of elements by this", .number = &(shrink), 1, 1 << 30 }

/* These three give false after they have skipped or failed the row. problem_free follows
 * problem_make in any case. */
bool problem_make(problem *p, bench *b, const workload *w, variation v);
/* Runs the problem once, into poisoned buffers, and compares the results with the reference. */
bool problem_check(problem *p);
bool problem_time(problem *p, double *seconds);
void problem_free(problem *p);

/* Records the outputs in the current scope, without evaluating them. */
void problem_record(const problem *p, afc_array *outputs);
/* Adds the time, bandwidth and share of the copy to the current row. Gives the share, which is NAN
 * unless memory is the bound. */
double problem_report(const problem *p, double seconds);

/* Whether the device runs this workload at all. */
static inline bool runs_on(const bench *b, const workload *w) {
  return b->on_gpu ? !w->cpu_only : !w->gpu_only;
}

#endif
