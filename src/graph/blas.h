/* Describes the product of two factors by strides, and hands it to BLAS where that is faster. */
#ifndef AFC_GRAPH_BLAS_H
#define AFC_GRAPH_BLAS_H

#include "graph/labels.h"

typedef struct contraction {
  factor factors[2];
  label_set sets[2];
  labels order; /* of the result */
  labels depth; /* summed over; both factors vary along each */
  const int64_t *extents;
} contraction;

/* It may swap the factors, copy them and change the order. If a generated kernel is the better
 * choice, it changes nothing and the result is NULL. */
afc_status contract_by_library(graph *g, contraction *c, node **result);

#endif
