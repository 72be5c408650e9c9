/* Memory and copies that bypass afc, on either device: what afc is compared with. */
#ifndef BENCH_NATIVE_H
#define BENCH_NATIVE_H

#include "bench.h"

void *native_allocate(const bench *b, size_t bytes);
void native_free(const bench *b, void *memory);
/* These two run on the context's stream, or on as many threads as the context has. */
void native_copy(const bench *b, void *to, const void *from, size_t bytes);
void native_poison(const bench *b, void *to, size_t bytes); /* with NaNs */

/* Bytes read plus bytes written per second, by a large copy between buffers already touched. */
double measure_copy_rate(bench *b);

#endif
