/* The pass that stores a CPU kernel's results, past the cache when they are too large for it. */
#ifndef AFC_CPU_GENERATE_STORES_H
#define AFC_CPU_GENERATE_STORES_H

#include "kernel/emit/emit.h"

int stores_min_streaming_threads(void); /* on this processor */
bool stores_stream(const emitter *e);

/* The lanes run along `lane_axis`. Streams are declared in `open`, and end in the hole "close". */
void stores_emit(emitter *e, int lane_axis, text *open, text *body);

#endif
