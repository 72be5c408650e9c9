/* Functions that are composed of other nodes when they are recorded: those of bitcast.c, counts.c,
 * einsum.c, quantiles.c, searches.c, softmax.c and masks.c, in that order. Linear algebra has its
 * own headers. */
#ifndef AFC_OPS_COMPOSED_H
#define AFC_OPS_COMPOSED_H

#include "graph/promote.h"

node *node_bitcast(graph *g, node *input, afc_dtype dtype);

node *node_bincount(graph *g, node *input, int64_t length);
node *node_histogram(graph *g, node *input, int64_t bins, double low, double high);
node *node_count_nonzero(graph *g, node *input, const afc_dims *axes, bool keepdims);

/* How often each position below `length` occurs. With `drops`, a position of -1 is ignored. */
node *node_count_positions(graph *g, node *positions, int64_t length, bool drops);

/* Borrows the arrays. */
node *node_einsum(graph *g, const char *subscripts, size_t count, node *const *arrays);

/* Borrows `q`. NumPy rounds a median differently from the quantile at 0.5, hence `is_median`. */
node *node_quantile(graph *g, node *input, operand q, const afc_dims *axes, bool keepdims,
                    bool is_median);

/* Borrows `values`. */
node *node_searchsorted(graph *g, node *sorted, operand values, bool right);

node *node_softmax(graph *g, node *input, int axis);
node *node_logsumexp(graph *g, node *input, const afc_dims *axes, bool keepdims);

/* The elements at which a bool mask of the same size is true, of which there are `count`. */
node *node_compact(graph *g, node *mask, node *input, int64_t count);

/* Whether each element of a sorted 1-D array differs from the one before it, or is the first. */
node *node_run_starts(graph *g, node *sorted);

/* The lengths of the runs that start at these positions, the last of which ends at `end`. */
node *node_run_lengths(graph *g, node *starts, int64_t end);

/* For each element, the number of its run, moved to its position in `order`. */
node *node_run_numbers(graph *g, node *is_start, node *order);

#endif
