/* Records sorts, and the first few elements of one. */
#ifndef AFC_GRAPH_SORTS_H
#define AFC_GRAPH_SORTS_H

#include "graph/node.h"

/* `sort` is a set of SORT_DESCENDING and SORT_POSITIONS. */
node *node_sort(graph *g, node *input, int axis, int sort);

/* The positions of the first k. */
node *node_top_k(graph *g, node *input, int64_t k, int axis, bool descending);

/* Unsigned integers of the same width, which compare as the elements do in the one order. */
node *node_order_keys(graph *g, node *input);

#endif
