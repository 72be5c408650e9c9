/* Lets the rows and lanes of one thread share the loads of a stencil.
 *
 * Loads of one array that lie a few rows and columns apart are written as constant steps from one
 * pointer. The compiler then sees which of them lie in the same aligned piece, and loads it once.
 */
#ifndef AFC_CUDA_GENERATE_STENCIL_H
#define AFC_CUDA_GENERATE_STENCIL_H

#include "cuda/generate/lanes.h"

/* For a blocked kernel with one column a thread. */
void share_stencil_loads(gpu_emitter *g, int width, text *out);

#endif
