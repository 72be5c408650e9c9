/* The pass that elementwise and blocked kernels share. */
#ifndef AFC_CUDA_GENERATE_ELEMENTWISE_H
#define AFC_CUDA_GENERATE_ELEMENTWISE_H

#include "cuda/generate/lanes.h"

/* Fills the hole "body" for the skeleton's `runs`, of `count` lanes in all. */
void emit_elementwise_body(gpu_emitter *g, const char *count, int width, bool ragged);

#endif
