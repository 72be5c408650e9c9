/* Brings the input of later blocks into L2.
 *
 * A thread has no loads in flight while it computes or waits at a barrier, so a kernel that does
 * much of either leaves memory idle. Where the grid sweeps through an array in order, each block
 * asks for the share of one that will start soon. */
#ifndef AFC_CUDA_GENERATE_PREFETCH_H
#define AFC_CUDA_GENERATE_PREFETCH_H

#include "cuda/generate/lanes.h"

void prefetch_inputs(source *src, text *out);

/* For a resident kernel whose blocks hold this many columns each. */
void prefetch_columns(gpu_emitter *g, int teams, text *out);

#endif
