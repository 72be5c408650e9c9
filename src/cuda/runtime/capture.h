/* Puts a library call into a graph, by capturing what it queues.
 *
 * During any capture, cudaDeviceSynchronize fails on the process's other threads. So afc captures
 * only while the host program has no other thread. */
#ifndef AFC_CUDA_RUNTIME_CAPTURE_H
#define AFC_CUDA_RUNTIME_CAPTURE_H

#include "cuda/runtime/device.h"

/* It reads a file for each thread. */
bool may_capture(void);

/* Adds a node with no edges. The call has run before, and the workspace is large enough. */
CUresult capture_call(cuda_device *d, const command *c, uint64_t *words, buffer *workspace,
                      CUgraph graph, CUgraphNode *node);

#endif
