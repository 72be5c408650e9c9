/* The node of a CUDA graph that repeats its body until a kernel says to stop. It needs CUDA 12.4.
 */
#ifndef AFC_CUDA_RUNTIME_WHILE_NODE_H
#define AFC_CUDA_RUNTIME_WHILE_NODE_H

#include "cuda/runtime/device.h"

bool can_loop(const cuda_device *d);

/* Gives the node's empty body, and the handle that a kernel passes to cudaGraphSetConditional. */
CUresult add_while_node(const cuda_device *d, CUgraph graph, CUgraph *body, uint64_t *condition);

#endif
