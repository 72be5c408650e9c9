/* Reductions, over a list of axes or AFC_ALL_AXES. With `keepdims` the reduced axes stay, with
 * extent 1. A reduction fuses with the expression that feeds it, which is never stored.
 *
 * Result dtypes and the handling of NaN and of empty axes are NumPy's. Float sums add in a tree,
 * in f32 or wider, and repeat bit for bit on one device. */
#ifndef AFC_REDUCE_H
#define AFC_REDUCE_H

#include <afc/array.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The sum; 0 if there are no elements. Bools and integers widen to 64 bits. */
afc_array afc_sum(afc_array a, afc_dims axes, bool keepdims);

/* The product; 1 if there are no elements. Bools and integers widen to 64 bits. Floats cannot
 * overflow or underflow on the way to a product that is in range. */
afc_array afc_prod(afc_array a, afc_dims axes, bool keepdims);

/* The smallest element, or NaN if there is one. An empty axis is AFC_ERROR_SHAPE. */
afc_array afc_min(afc_array a, afc_dims axes, bool keepdims);

/* The largest element, or NaN if there is one. An empty axis is AFC_ERROR_SHAPE. */
afc_array afc_max(afc_array a, afc_dims axes, bool keepdims);

/* Whether no element is 0. */
afc_array afc_all(afc_array a, afc_dims axes, bool keepdims);

/* Whether some element is not 0. */
afc_array afc_any(afc_array a, afc_dims axes, bool keepdims);

/* The arithmetic mean. Bools and integers give f64. */
afc_array afc_mean(afc_array a, afc_dims axes, bool keepdims);

/* The i64 position of the first smallest element, or of the first NaN. `axes` is one axis, or
 * AFC_ALL_AXES for a position in row-major order. */
afc_array afc_argmin(afc_array a, afc_dims axes, bool keepdims);

/* As afc_argmin, for the first largest element. */
afc_array afc_argmax(afc_array a, afc_dims axes, bool keepdims);

/* The variance of n elements, with divisor n - correction: 0 for a population, 1 for a sample. */
afc_array afc_var(afc_array a, afc_dims axes, bool keepdims, double correction);

/* The square root of afc_var. */
afc_array afc_std(afc_array a, afc_dims axes, bool keepdims, double correction);

/* exp(a) over its sum along the axis, with no overflow. Halves are computed in f32 and rounded
 * once. Bools and integers give f64. A row with a NaN, +inf or only -inf gives NaNs. */
afc_array afc_softmax(afc_array a, int axis);

/* log(sum(exp(a))), with no overflow, and dtypes as in afc_softmax; -inf if there are no elements.
 */
afc_array afc_logsumexp(afc_array a, afc_dims axes, bool keepdims);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
