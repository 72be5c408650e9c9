/* Changes a kernel's loop axes, by writing it again with new counters in place of the old. */
#ifndef AFC_KERNEL_AXES_H
#define AFC_KERNEL_AXES_H

#include "kernel/access.h"

/* A kernel, and room for its next two forms. */
typedef struct rewriter {
  const kernel *kernel;
  bool overflowed; /* a form was too large; `kernel` is the one before it */
  kernel *next;
  int rewritten[MAX_VALUES];
  kernel_builder builders[2];
} rewriter;

static inline void rewriter_begin(rewriter *w, const kernel *k) {
  w->kernel = k;
  w->overflowed = false;
}

/* Splits axes where that removes a division: i % n is the inner of two axes if n divides the
 * extent, which turns a tile into a broadcast. */
void axes_split(rewriter *w, axis_set candidates);

/* Puts the axes in this order, and merges neighbours that every index steps through as one. Each
 * merge saves a division per thread, and a dense elementwise kernel ends with a single axis. */
void axes_arrange(rewriter *w, const space *order);

/* Replaces a short axis by one copy of the kernel for each of its points. */
void axes_unroll(rewriter *w, int axis);

#endif
