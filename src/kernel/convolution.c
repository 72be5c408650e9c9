#include "kernel/convolution.h"

int64_t convolution_layout(const convolution *c, convolution_array which, int64_t *extents,
                           int64_t *strides) {
  extents[0] = which == WEIGHTS ? c->groups * c->filters : c->batch;
  extents[1] = (which == WEIGHTS ? 1 : c->groups) * (which == FEATURES ? c->filters : c->channels);
  bool is_last = has_channels_last(c, which);
  int64_t size = is_last ? extents[1] : 1;
  for (int64_t axis = c->rank; axis-- > 0;) {
    const spatial_axis *a = &c->axes[axis];
    extents[2 + axis] = which == IMAGES ? a->image : which == WEIGHTS ? a->taps : a->positions;
    strides[2 + axis] = size;
    size *= extents[2 + axis];
  }
  strides[1] = is_last ? 1 : size;
  strides[0] = is_last ? size : size * extents[1];
  return strides[0] * extents[0];
}

int64_t convolution_taps(const convolution *c) {
  int64_t taps = 1;
  for (int axis = 0; axis < c->rank; axis++)
    taps *= c->axes[axis].taps;
  return taps;
}

double convolution_terms(const convolution *c) {
  double terms = (double)c->batch * (double)c->groups * (double)c->channels * (double)c->filters;
  for (int axis = 0; axis < c->rank; axis++)
    terms *= (double)c->axes[axis].taps * (double)c->axes[axis].positions;
  return terms;
}

int64_t convolution_workspace_limit(const convolution *c) {
  enum { LEAST_BYTES = 32 << 20 };
  int64_t extents[MAX_CONVOLUTION_RANK], strides[MAX_CONVOLUTION_RANK], size = 0;
  for (int which = 0; which < CONVOLUTION_ARRAYS; which++)
    size += convolution_layout(c, which, extents, strides);
  return LEAST_BYTES + 2 * size * dtype_bytes(c->dtype);
}
