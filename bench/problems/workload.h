/* The workloads that afc's speed is judged on, as data: shapes, an expression and its reference. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "harness/inputs.h"

enum { WORKLOAD_COUNT = 20, MAX_EXTENTS = 4, MAX_INPUTS = 4, MAX_OUTPUTS = 3 };

/* What sets a workload's time, and so whether the copy limit applies to it. */
typedef enum bound { BOUND_MEMORY, BOUND_ARITHMETIC, BOUND_OVERHEAD } bound;

/* Shapes are written in terms of the extents a, b, c and d: "a,3", "a-2,b-2", "a*c,b*d". */
typedef struct operand {
  const char *shape;
  double low, high;
  bool is_u8;
} operand;

typedef struct workload {
  const char *name;
  void (*record)(const afc_array *in, afc_array *out);
  void (*reference)(const input *in, const int64_t *at, double *out);
  afc_dtype dtype;
  int64_t extents[MAX_EXTENTS];
  operand inputs[MAX_INPUTS];
  const char *output_shape;
  int extra_outputs;
  double scale; /* see `expectation` */
  bound bound;
  bool reduces, gpu_only;
  int64_t cpu_extents[MAX_EXTENTS]; /* if not given, the CPU gets an eighth of the elements */
} workload;

extern const workload workloads[WORKLOAD_COUNT];
/* Not among those judged: only index_types runs it. */
extern const workload bcast_4d;

const workload *find_workload(const char *name);

#endif
