/* Checks a result against a reference computed on the host, at sampled positions. */
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H

#include "bench.h"

enum { MAX_SAMPLES = 128 };

/* A complex element is compared as its real part plus so many times the other. */
enum { IMAGINARY_WEIGHT = 2 };

/* An element may be off by a few roundings of its own size plus `scale`, the size of the terms that
 * were added to make it. An integer may be off by `scale`. */
typedef struct expectation {
  afc_dtype dtype;
  afc_dims shape;
  double scale;
  double (*value)(const void *state, const int64_t *at);
  const void *state;
} expectation;

typedef struct samples {
  int count;
  double positions[MAX_SAMPLES], values[MAX_SAMPLES]; /* row-major positions, reference values */
} samples;

/* Whether the evaluated array is right; if not, the row fails. `taken` may be NULL. */
bool check_result(bench *b, const char *what, afc_array result, expectation want, samples *taken);

/* Leaves buffers full of NaNs, or of an unlikely integer, in the pool for the next results to get.
 * A recycled buffer that held the right answer would hide elements that a kernel does not write. */
afc_status poison_pool(afc_context *context, int count, afc_dtype dtype, afc_dims shape);

#endif
