/* Hands a contraction over sliding windows to the device's library of convolutions. */
#ifndef AFC_JIT_EXPAND_CONVOLUTIONS_H
#define AFC_JIT_EXPAND_CONVOLUTIONS_H

#include "jit/expand/blas.h"

/* The factor on this side has the windows, and the other the weights. The result has the
 * contraction's order. It is NULL if this is no convolution, or the library does not accept it. */
afc_status convolve_by_library(graph *g, device *d, const contraction *c, int side, node **result);

#endif
