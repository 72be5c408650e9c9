/* Brings the input of a reduction's later steps into L2. The hardware's own prefetch starts afresh
 * in each page, and a reduction has no stores to overlap with that wait. */
#ifndef AFC_CPU_GENERATE_PREFETCH_H
#define AFC_CPU_GENERATE_PREFETCH_H

#include "kernel/emit/emit.h"

/* Each step takes `lanes` points along the inner axis, and `streams` steps take turns. Returns
 * whether any input is worth it. */
bool prefetch_steps(emitter *e, int64_t lanes, int streams, text *out);

#endif
