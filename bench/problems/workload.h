/* The workloads that afc's speed is judged on, as data: shapes, an expression and its reference. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "harness/inputs.h"

enum { WORKLOAD_COUNT = 69, MAX_EXTENTS = 4, MAX_INPUTS = 32, MAX_OUTPUTS = 3 };

/* What sets a workload's time, and so whether the copy limit applies to it. */
typedef enum bound {
  BOUND_MEMORY,
  BOUND_ARITHMETIC, /* of a product, whose operations are counted */
  BOUND_OVERHEAD,
  BOUND_OTHER, /* arithmetic that is not counted */
} bound;

/* Shapes are written in terms of the extents a, b, c and d: "a,3", "a-2,b-2", "a*c,b/2+1". */
typedef struct operand {
  const char *shape;
  double low, high;
  const char *dtype; /* if not the workload's */
  int copies;        /* with other values, if it is the only operand and there are several */
  const char *below; /* an extent that stands for `high` */
  pattern pattern;
  bool has_no_period;
} operand;

#define RANGED(text, from, to) \
  { .shape = (text), .low = (from), .high = (to) }
#define UNIT(shape) RANGED(shape, -1, 1)
#define TYPED(name, text, from, to) \
  { .shape = (text), .low = (from), .high = (to), .dtype = #name }

typedef struct workload {
  const char *name;
  void (*record)(const afc_array *in, afc_array *out);
  void (*reference)(const input *in, const int64_t *at, double *out);
  afc_dtype dtype;
  int64_t extents[MAX_EXTENTS];
  operand inputs[4];
  const char *output_shape; /* NULL if `solve` gives its one extent */
  int extra_outputs;
  const char *output_dtype; /* if not the workload's */
  double scale;             /* see `expectation` */
  bound bound;
  bool reduces, gpu_only, cpu_only;
  bool is_untuned; /* it is among those that the second geometric mean counts */
  bool needs_f32;  /* or more: a half cannot hold its indices or keep it from chaos */
  int64_t cpu_extents[MAX_EXTENTS]; /* if not given, the CPU gets an eighth of the elements */
  /* Where one element takes as long as all, this stands in for `reference`. It writes the whole
   * result, which is at most as large as `output_shape` or else the first input, and counts it. */
  int64_t (*solve)(const input *in, double *out);
  bool is_fixed;        /* its reference holds only for its own dtype and layout */
  bool depends_on_data; /* its time may depend on the pattern of the first input */
} workload;

extern const workload workloads[WORKLOAD_COUNT];
/* Not among those judged: only index_types runs it. */
extern const workload bcast_4d;

const workload *find_workload(const char *name);

#endif
