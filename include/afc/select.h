/* Selections whose size depends on the data. Each evaluates its arguments and waits, so none can be
 * captured in a CUDA graph. An element of a mask is true unless it is 0. */
#ifndef AFC_SELECT_H
#define AFC_SELECT_H

#include <afc/array.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The i64 row-major positions of the elements that are not 0. */
afc_array afc_flatnonzero(afc_array a);

/* The slices along the axis at which the 1-D mask, as long as that axis, is true. */
afc_array afc_compress(afc_array mask, afc_array a, int axis);

/* a[mask]: the elements at which a mask of the same shape is true, in row-major order. */
afc_array afc_extract(afc_array mask, afc_array a);

/* A failure is in every member. */
typedef struct afc_uniques {
  afc_array values;        /* the distinct elements, in the order of afc_sort */
  afc_array first_indices; /* the i64 row-major position at which each first occurs */
  afc_array inverse;       /* of the array's shape: each element's i64 position in `values` */
  afc_array counts;        /* how often each occurs, as i64 */
} afc_uniques;

/* Both zeros count as one element, and so do all NaNs. A member is computed only if it is used. */
afc_uniques afc_unique(afc_array a);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
