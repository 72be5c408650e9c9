/* The CUDA target: NVRTC, compiling straight to a cubin for one architecture. */
#ifndef AFC_CUDA_RUNTIME_COMPILER_H
#define AFC_CUDA_RUNTIME_COMPILER_H

#include "cuda/generate/generate.h"
#include "kernel/device.h"

typedef struct cuda_target {
  gpu_target gpu;
  const struct nvrtc *nvrtc; /* NULL if none is usable */
  char why_no_nvrtc[192];
  int architecture;
  int nvrtc_major, nvrtc_minor;
  char name[32], hardware[16];
} cuda_target;

/* Chooses the newest NVRTC that knows the architecture and is not ahead of the driver. If that
 * fails, the target can still run kernels from a cache. */
afc_status cuda_target_init(cuda_target *t, int architecture, int multiprocessors,
                            int driver_major);

#endif
