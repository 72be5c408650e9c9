/* Copies between a GPU and the host. */
#ifndef AFC_CUDA_RUNTIME_STAGING_H
#define AFC_CUDA_RUNTIME_STAGING_H

#include "cuda/runtime/device.h"

afc_status cuda_copy(device *base, void *to, const void *from, size_t bytes);
afc_status cuda_transfer(device *base, transfer *t);
void staging_close(cuda_device *d);

#endif
