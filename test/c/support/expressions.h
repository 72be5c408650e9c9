/* Expressions that several test programs use, and the lists of elementwise operations. */
#ifndef AFC_TEST_EXPRESSIONS_H
#define AFC_TEST_EXPRESSIONS_H

#include "test.h"

// clang-format off
#define UNARY_OPS(X) \
  X(abs) X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(bitwise_invert) X(cbrt) X(ceil) \
  X(cos) X(cosh) X(erf) X(erfc) X(exp) X(exp2) X(expm1) X(floor) X(isfinite) X(isinf) X(isnan) \
  X(log) X(log10) X(log1p) X(log2) X(logical_not) X(negative) X(reciprocal) X(round) X(rsqrt) \
  X(sigmoid) X(sign) X(signbit) X(sin) X(sinh) X(sqrt) X(square) X(tan) X(tanh) X(trunc)
#define BINARY_OPS(X) \
  X(add) X(atan2) X(bitwise_and) X(bitwise_left_shift) X(bitwise_or) X(bitwise_right_shift) \
  X(bitwise_xor) X(copysign) X(divide) X(equal) X(floor_divide) X(fmod) X(greater) \
  X(greater_equal) X(hypot) X(less) X(less_equal) X(logaddexp) X(logical_and) X(logical_or) \
  X(logical_xor) X(maximum) X(minimum) X(multiply) X(nextafter) X(not_equal) X(pow) \
  X(remainder) X(subtract)
// clang-format on

/* The variance and deviation of a population, with the signature of the other reductions. */
static inline afc_array variance(afc_array a, afc_dims axes, bool keepdims) {
  return afc_var(a, axes, keepdims, 0);
}
static inline afc_array deviation(afc_array a, afc_dims axes, bool keepdims) {
  return afc_std(a, axes, keepdims, 0);
}
typedef afc_array reduction(afc_array a, afc_dims axes, bool keepdims);

static inline afc_array total(afc_array a) { return afc_sum(a, AFC_ALL_AXES, false); }
static inline afc_array plus(afc_array a, int64_t literal) { return afc_add(a, afc_int(literal)); }
static inline afc_array times(afc_array a, int64_t literal) {
  return afc_multiply(a, afc_int(literal));
}

static inline afc_array cumsum(afc_array a, int axis) { return afc_cumulative_sum(a, axis, false); }
/* Along the first axis. Values whose index lies outside it are dropped. */
#define PUT(a, indices, values, combine) \
  afc_put(a, indices, values, 0, AFC_BORDER_ZERO, AFC_COMBINE_##combine)

/* The sum of the four neighbours of each inner element of a matrix. */
static inline afc_array neighbour_sum(afc_array u) {
  afc_array vertical =
      afc_add(SLICE(u, {0, -2, 1}, {1, -1, 1}), SLICE(u, {2, AFC_OMIT, 1}, {1, -1, 1}));
  return afc_add(afc_add(vertical, SLICE(u, {1, -1, 1}, {0, -2, 1})),
                 SLICE(u, {1, -1, 1}, {2, AFC_OMIT, 1}));
}

/* These three work along the last axis. */
static inline afc_array softmax(afc_array x) {
  afc_array e = afc_exp(afc_subtract(x, afc_max(x, AFC_DIMS(-1), true)));
  return afc_divide(e, afc_sum(e, AFC_DIMS(-1), true));
}
static inline afc_array layer_norm(afc_array x) {
  afc_array d = afc_subtract(x, afc_mean(x, AFC_DIMS(-1), true));
  afc_array spread = afc_mean(afc_multiply(d, d), AFC_DIMS(-1), true);
  return afc_divide(d, afc_sqrt(afc_add(spread, afc_float(1e-5))));
}
static inline afc_array log_sum_exp(afc_array x) {
  afc_array top = afc_max(x, AFC_DIMS(-1), true);
  return afc_add(afc_log(afc_sum(afc_exp(afc_subtract(x, top)), AFC_DIMS(-1), true)), top);
}

/* Reduces combine(a[..., i, k], b[..., k, j]) over k. */
static inline afc_array contract(reduction *reduce, afc_array (*combine)(afc_array, afc_array),
                                 afc_array a, afc_array b) {
  return reduce(combine(afc_expand_dims(a, -1), afc_expand_dims(b, -3)), AFC_DIMS(-2), false);
}

#endif
