/* The pass that elementwise and blocked kernels share. */
#ifndef AFC_CUDA_GENERATE_ELEMENTWISE_H
#define AFC_CUDA_GENERATE_ELEMENTWISE_H

#include "cuda/generate/lanes.h"

/* Fills the hole "body" for the skeleton's `runs`, of `count` lanes in all. */
void emit_elementwise_body(gpu_emitter *g, const char *count, int width, bool ragged);

/* The lanes of the next passes are those of the array `runs`, which lie along the whole space. */
void use_flat_runs(gpu_emitter *g, const char *count, const space *points, int width, bool ragged);

/* A dense array's index is the thread's position, so its load need not wait for the divisions. */
void substitute_position(emitter *e, const space *points);

#endif
