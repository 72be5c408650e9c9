/* Evaluation: running what was recorded, and looking at the result. */
#ifndef AFC_EVAL_H
#define AFC_EVAL_H

#include <afc/array.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Gives the array its own dense buffer, so afc_eval(afc_tile(...)) is the materialized tile. On a
 * GPU it only queues the work. Evaluating twice costs nothing. */
afc_status afc_eval(afc_array a);

/* Evaluates arrays of one context together. Those of one shape share a kernel and their common
 * subexpressions. See AFC_ARRAYS. */
afc_status afc_eval_many(size_t count, const afc_array *arrays);

/* Evaluates, waits, and copies the elements out in row-major order. `bytes` must be their size. */
afc_status afc_to_host(afc_array a, void *out, size_t bytes);

/* Evaluates an array of one element, waits, and gives that element as a double. It reads a scalar
 * from afc_astype too. */
afc_status afc_item(afc_array a, double *out);

/* As afc_item, but exact, for bool and the integers. A u64 past INT64_MAX is AFC_ERROR_VALUE. */
afc_status afc_item_int(afc_array a, int64_t *out);

/* A copy with its own buffer, made now, on the same context or any other. */
afc_array afc_copy(afc_context *context, afc_array a);

/* Writes the array as NumPy's print does, in any locale. An array of more than 1000 elements is
 * abridged to the first and last 3 along each axis, and only those are computed. */
afc_status afc_print(afc_array a, FILE *out);

/* Writes the kernels that evaluating `a` would run, and runs none: for each the index width, the
 * schedule, the bytes moved, the size of the code, the registers (CUDA) and the source; then the
 * list of steps. `target` is NULL for the array's own device, or an architecture such as "sm_90",
 * which needs NVRTC but no GPU. */
afc_status afc_explain(afc_array a, const char *target, FILE *out);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
