/* Records the product of two factors: by a library, or as a sum over a broadcast. */
#ifndef AFC_GRAPH_PRODUCTS_H
#define AFC_GRAPH_PRODUCTS_H

#include "graph/labels.h"

/* Sums over the labels that are not kept, in the factor's dtype. */
afc_status factor_sum(graph *g, factor *f, label_set kept);

/* Takes over both arrays, which are not empty and have one dtype. The result has the labels of
 * `wanted`, in that order unless another saves a copy. */
factor factor_product(graph *g, factor left, factor right, const labels *wanted,
                      const int64_t *extents);

/* Borrows its operands. */
node *node_matmul(graph *g, node *left, node *right);

#endif
