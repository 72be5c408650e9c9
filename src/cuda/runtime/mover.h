/* The source of the mover, which kernel/moves.h describes. */
#ifndef AFC_CUDA_RUNTIME_MOVER_H
#define AFC_CUDA_RUNTIME_MOVER_H

#include "cuda/runtime/device.h"

/* The `describe_mover` of device_methods. */
void cuda_describe_mover(device *d, mover_kind kind, mover *m);

#endif
