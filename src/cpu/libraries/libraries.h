/* The CPU's libraries. afc declares the little that it calls, so that it builds without them. */
#ifndef AFC_CPU_LIBRARIES_LIBRARIES_H
#define AFC_CPU_LIBRARIES_LIBRARIES_H

#include "core/private_library.h"
#include "cpu/runtime/device.h"

extern const struct product_methods openblas_products;
extern const struct transform_methods fftw_transforms;
extern const struct factorization_methods lapack_factorizations;

/* ---- fftw_memory.c ---- */

extern const replacement fftw_allocators[];

/* The planner cannot be left half way, so this must be asked before it starts. */
bool fftw_has_room_to_plan(int64_t length, afc_dtype complex_dtype);

/* Calls a function that executes plans. Executing changes nothing in FFTW, so if memory runs out
 * the function is abandoned, and this gives false. */
bool fftw_try(void (*execute)(const void *, int64_t), const void *state, int64_t task);

#endif
