/* Matrix products. Each goes to cuBLAS or OpenBLAS or becomes a generated kernel, whichever costs
 * less, and works without those libraries too. Transposes and slices reach a library as strides.
 *
 * Products need not be rounded before they are added. f16 and bf16 add in f32. TF32 is used only
 * with AFC_OPTION_FAST_MATH. */
#ifndef AFC_PRODUCTS_H
#define AFC_PRODUCTS_H

#include <afc/array.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* a @ b. Leading axes are batches, and broadcast. A vector counts as a row on the left, and as a
 * column on the right. */
afc_array afc_matmul(afc_array a, afc_array b);

/* numpy.einsum, as in afc_einsum("bij,bjk->bik", AFC_ARRAYS(a, b)). It takes "...", repeated
 * subscripts and an implicit result, and multiplies three or more arrays in the cheapest order. */
afc_array afc_einsum(const char *subscripts, size_t count, const afc_array *arrays);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
