/* Each workload's expression in afc, and the same formula in plain C for one element. */
#ifndef BENCH_FORMULAS_H
#define BENCH_FORMULAS_H

#include "harness/inputs.h"

// clang-format off
#define FORMULAS(X) \
  X(add) X(saxpy) X(transpose_add) X(image_norm) X(stencil) X(bias_gelu) \
  X(black_scholes) X(adam) X(dot) X(column_sum) X(softmax) X(layernorm) \
  X(distances) X(max_plus) X(small_chain) X(lattice) X(rope) X(warp) \
  X(gray) X(matvec_i8) X(variance) X(nbody) X(mandelbrot) X(conv3) \
  X(blur) X(correlate) X(join) X(stencil_3d) X(byte_filter) X(short_rows) \
  X(batch_norm) X(three_sums) X(floor_divide) X(argmax) X(masked_exp) X(row_power) \
  X(median) X(few_rows) X(scan_fused) X(scan_columns) X(sort_rows) X(top_k) X(searchsorted) \
  X(matmul) X(gram) X(dense_gelu) X(tiny_products) X(tiny_solves) X(tiny_inverses) X(solve) \
  X(fft) X(spectral) X(complex_chain)

/* These are worked out whole. */
#define SOLVED_FORMULAS(X) \
  X(scan) X(extract) X(bincount) X(histogram) X(scatter) X(sort) X(argsort) X(long_median)
// clang-format on

#define DECLARE_FORMULA(name)                              \
  void name##_record(const afc_array *in, afc_array *out); \
  void name##_at(const input *in, const int64_t *at, double *out);
FORMULAS(DECLARE_FORMULA)
#define DECLARE_SOLVED(name)                               \
  void name##_record(const afc_array *in, afc_array *out); \
  int64_t name##_solve(const input *in, double *out);
SOLVED_FORMULAS(DECLARE_SOLVED)
void tile_2d_record(const afc_array *in, afc_array *out);

enum { JOINED_PIECES = 32 };

static inline afc_array scaled(double factor, afc_array a) {
  return afc_multiply(afc_float(factor), a);
}
static inline afc_array plus(afc_array a, double term) { return afc_add(a, afc_float(term)); }
static inline int64_t extent(const input *in, int axis) { return in->spec.shape.at[axis]; }

#endif
