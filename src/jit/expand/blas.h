/* Describes the product of two factors by strides, and hands it to BLAS where that is faster. */
#ifndef AFC_JIT_EXPAND_BLAS_H
#define AFC_JIT_EXPAND_BLAS_H

#include "graph/labels.h"
#include "kernel/device.h"

enum { LEFT, RIGHT };

typedef struct contraction {
  factor factors[2];
  label_set sets[2];
  labels order; /* of the result */
  labels depth; /* summed over; both factors vary along each */
  const int64_t *extents;
} contraction;

/* The labels along which this factor varies, and the other does not. */
static inline label_set own_labels(const contraction *c, int side) {
  return c->sets[side] & ~c->sets[!side];
}

/* The result's labels as BLAS writes them: the batches, then the rows, then the columns. */
labels plain_order(const contraction *c);

/* Gives a factor the axes along which it varies: in that order, and then the depth. */
afc_status arrange_plainly(graph *g, contraction *c, int side);

/* Gives both factors the axes of the result and then those of the depth, so that they broadcast. */
afc_status align_factors(graph *g, contraction *c);

/* It may swap the factors, copy them and change the order. If a generated kernel is the better
 * choice, it changes nothing and the result is NULL. */
afc_status contract_by_library(graph *g, device *device, contraction *c, node **result);

#endif
