/* The convolution layers of neural networks. filter.h has the filters of signals and images.
 *
 * Each is a product over sliding windows, so the rules of products.h hold. One that mixes enough
 * channels goes to a library, as does the same product written with afc_einsum. Others become a
 * generated kernel. The windows of a layer are not stored. */
#ifndef AFC_CONV_H
#define AFC_CONV_H

#include <afc/array.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Members left at zero mean a stride, dilation and group count of 1, and no padding. One number
 * serves every axis. */
typedef struct afc_conv_options {
  afc_dims stride, padding, dilation;
  int64_t groups;
} afc_conv_options;

/* PyTorch's conv1d to conv3d: x is (batch, channels, ...) and weights (outputs, channels / groups,
 * ...). Either may be a view, so channels that are last in memory need no copy. Halves add up in
 * f32.
 *   afc_conv(x, w, (afc_conv_options){.stride = AFC_DIMS(2), .padding = AFC_DIMS(1)}) */
afc_array afc_conv(afc_array x, afc_array weights, afc_conv_options options);

/* PyTorch's conv_transpose, with no output padding: weights are (channels, outputs / groups, ...).
 */
afc_array afc_conv_transpose(afc_array x, afc_array weights, afc_conv_options options);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
