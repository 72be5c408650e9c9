/* Finds the array beneath a factor's sliding windows, and how the factor's labels step through it.
 *
 * It follows views, reshapes and casts downwards, and keeps each index as an offset plus a step for
 * each label. Where a reshape has merged axes, as in the rows and columns of im2col, a label splits
 * into parts again. */
#ifndef AFC_JIT_EXPAND_WINDOWS_H
#define AFC_JIT_EXPAND_WINDOWS_H

#include "graph/labels.h"

enum { MAX_PARTS = AFC_MAX_DIMS };

/* One digit of a label's index, (index / unit) % extent, which moves along one axis of the array.
 */
typedef struct label_part {
  int label, axis;
  int64_t unit, extent, step;
  bool slides; /* it counts windows, or the places in one */
} label_part;

typedef struct windows {
  node *array; /* borrowed. It may have another dtype than the factor. */
  int part_count;
  label_part parts[MAX_PARTS];
  int64_t offsets[AFC_MAX_DIMS];
  /* Element i of an axis is read at index i * spacing. All other indices give zeros. */
  int64_t spacings[AFC_MAX_DIMS];
} windows;

/* Stops at the lowest view with windows or, with `sees_zeros`, at an array that is laid over zeros
 * beneath it. False if the factor has no windows, or steps through them in some other way. */
bool find_windows(const factor *f, bool sees_zeros, windows *found);

/* The lowest and highest index along an axis. */
void windows_range(const windows *w, int axis, int64_t *low, int64_t *high);

/* Whether there are zeros between the array's elements, as in a transposed convolution. */
bool windows_are_spread(const windows *w);

#endif
