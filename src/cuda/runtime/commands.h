/* A launch or a clear, as data: to be queued at once, or replayed. */
#ifndef AFC_CUDA_RUNTIME_COMMANDS_H
#define AFC_CUDA_RUNTIME_COMMANDS_H

#include "cuda/generate/skeleton.h"
#include "cuda/runtime/device.h"

typedef struct command {
  CUfunction function; /* NULL for a clear */
  const gpu_tiling *tiling;
  unsigned blocks;
  CUdeviceptr cleared;
  size_t bytes; /* of the arguments, or that are cleared */
} command;

/* During a visit. */
CUresult command_queue(const cuda_device *d, const command *c, uint64_t *arguments);

#endif
