/* The CUDA back end. */
#ifndef AFC_CUDA_BACKEND_H
#define AFC_CUDA_BACKEND_H

#include "kernel/device.h"

enum { FIRST_USABLE_GPU = -1 };

/* Whether a cache has kernels for this hardware, so that it can do without NVRTC. */
typedef bool cache_test(const char *hardware);

/* An error says what is missing. */
afc_status cuda_count(int *count);
afc_status cuda_open(int ordinal, cache_test *is_cached, device **opened);

/* Code generation for an architecture such as 90, which needs NVRTC but no GPU. Free the result. */
afc_status cuda_open_target(int architecture, target **opened);

#endif
