/* The blocks that compute the points around a kernel's box, a point a thread. */
#ifndef AFC_CUDA_GENERATE_RIM_H
#define AFC_CUDA_GENERATE_RIM_H

#include "cuda/generate/lanes.h"

void size_rim(sizes *s, int threads);
void fill_rim(gpu_emitter *g);

#endif
