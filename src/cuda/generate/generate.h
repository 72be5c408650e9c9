/* The GPU as a target of the planner: each function goes to the skeleton of its schedule. */
#ifndef AFC_CUDA_GENERATE_GENERATE_H
#define AFC_CUDA_GENERATE_GENERATE_H

#include "cuda/generate/costs.h"

/* Fills in all but the target's name and its compiler. */
void gpu_target_init(gpu_target *t, int architecture, int multiprocessors, bool has_clusters);

/* Every kernel's first argument says whether its blocks go backwards. */
enum { BACKWARDS_WORD = 0 };

#endif
