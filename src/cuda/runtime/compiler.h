/* The CUDA target: NVRTC, compiling straight to a cubin for one architecture. */
#ifndef AFC_CUDA_RUNTIME_COMPILER_H
#define AFC_CUDA_RUNTIME_COMPILER_H

#include "cuda/generate/generate.h"
#include "kernel/device.h"

typedef struct cuda_target {
  gpu_target gpu;
  const struct nvrtc *nvrtc;
  int architecture;
  int nvrtc_major, nvrtc_minor;
  char name[32];
} cuda_target;

/* Chooses the newest NVRTC that knows the architecture and is not ahead of the driver. */
afc_status cuda_target_init(cuda_target *t, int architecture, int multiprocessors, int driver_major,
                            int ordinal);

#endif
