/* Records the work around a factorization. The last two axes are matrices. */
#ifndef AFC_GRAPH_MATRICES_H
#define AFC_GRAPH_MATRICES_H

#include "graph/node.h"

typedef enum triangle { BOTH_TRIANGLES, LOWER_TRIANGLE, UPPER_TRIANGLE } triangle;

static inline int64_t rows_of(const node *n) { return n->words[n->rank - 2]; }
static inline int64_t columns_of(const node *n) { return n->words[n->rank - 1]; }

/* The shape of the batch, followed by `count` extents. */
afc_dims batch_shape(const node *matrices, int count, int64_t first, int64_t second);

/* With the diagonal that lies `offset` above the main one, and 0 elsewhere. */
node *node_triangle(graph *g, node *input, triangle kept, int64_t offset);
node *node_diagonal(graph *g, node *input, int64_t offset);
node *node_adjoint(graph *g, node *input);

/* The i64 row-major position of the first element that is not 0, or else the size. */
node *node_first_true(graph *g, node *mask);

/* From the results of LU, which are borrowed: the determinant, its sign and the log of its size. */
void node_determinants(graph *g, node *factors, node *pivots, node *info, node *results[3]);

/* The solution of least norm, from u, s and vh, which are borrowed. */
node *node_least_squares(graph *g, node *const svd[3], node *b);

/* Gaussian elimination with partial pivoting, written out for each element, so that a batch of tiny
 * systems is one elementwise kernel. A singular or non-finite matrix gives a result that is not
 * finite. Borrows the arrays, which have one dtype and one batch. */
enum { MAX_ELIMINATED = 4 };
node *node_eliminate(graph *g, node *a, node *b);

#endif
