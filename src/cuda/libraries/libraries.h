/* NVIDIA's libraries. afc declares the little that it calls, so that it builds without them. */
#ifndef AFC_CUDA_LIBRARIES_LIBRARIES_H
#define AFC_CUDA_LIBRARIES_LIBRARIES_H

#include <library_types.h>

#include "cuda/runtime/device.h"

extern const struct product_methods cublas_products;
extern const struct transform_methods cufft_transforms;
extern const struct factorization_methods cusolver_factorizations;
extern const struct convolution_methods cudnn_convolutions;
extern const struct attention_methods cudnn_attention;

/* Initializes a `library[2]`: the one of CUDA 13, then that of CUDA 12. */
// clang-format off
#define TOOLKIT_LIBRARY(name, stem, version, toolkit, symbols, Table)                       \
  {name, "lib" stem "-" #toolkit "-*, from the CUDA Toolkit", "lib" stem ".so." #version,   \
   AFC_CUDA_LIBRARY_DIR, symbols, .functions = &(Table){}}
#define TOOLKIT_LIBRARIES(name, stem, in_13, in_12, symbols, Table)                         \
  {TOOLKIT_LIBRARY(name, stem, in_13, 13, symbols, Table),                                  \
   TOOLKIT_LIBRARY(name, stem, in_12, 12, symbols, Table)}
// clang-format on

/* The version that matches the GPU's NVRTC, which is known to suit the card and the driver. With no
 * NVRTC, the newest that the driver runs. */
static inline library *toolkit_library(const cuda_device *d, library versions[2]) {
  const cuda_target *t = &d->gpu->target;
  return &versions[t->nvrtc_major < 13 || (!t->nvrtc && !library_is_present(&versions[0]))];
}

static inline cudaDataType cuda_type_of(afc_dtype dtype) {
  static const cudaDataType types[] = {
      [AFC_F16] = CUDA_R_16F, [AFC_BF16] = CUDA_R_16BF, [AFC_F32] = CUDA_R_32F,
      [AFC_F64] = CUDA_R_64F, [AFC_C64] = CUDA_C_32F,   [AFC_C128] = CUDA_C_64F};
  return types[dtype];
}

#endif
