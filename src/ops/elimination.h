/* Gaussian elimination with partial pivoting, written out for each element, so that a batch of tiny
 * systems is one elementwise kernel. */
#ifndef AFC_OPS_ELIMINATION_H
#define AFC_OPS_ELIMINATION_H

#include "graph/node.h"

enum { MAX_ELIMINATED = 4 };

/* Borrows the arrays, which have one dtype and one batch. A matrix that is not finite gives NaN
 * throughout. So does one with a doubtful pivot, if `singular` is NULL. Otherwise the dtype is f64
 * or c128, and `*singular` becomes an array that says of each matrix whether it is. */
node *node_eliminate(graph *g, node *a, node *b, node **singular);

#endif
