/* The CPU's libraries. afc declares the little that it calls, so that it builds without them. */
#ifndef AFC_CPU_LIBRARIES_LIBRARIES_H
#define AFC_CPU_LIBRARIES_LIBRARIES_H

#include "core/library.h"
#include "cpu/runtime/device.h"

extern const struct product_methods openblas_products;
extern const struct transform_methods fftw_transforms;
extern const struct factorization_methods lapack_factorizations;

#endif
