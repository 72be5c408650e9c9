/* The pass that stores a CPU kernel's results, past the cache when they are too large for it. */
#ifndef AFC_CPU_GENERATE_STORES_H
#define AFC_CPU_GENERATE_STORES_H

#include "kernel/emit/emit.h"

bool stores_stream(const kernel *k, const schedule *s);

/* Streams are declared in `open`, and end in the hole "close". */
void stores_emit(emitter *e, text *open, text *body);

#endif
