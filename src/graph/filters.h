/* Records correlations and convolutions, from views and arithmetic. */
#ifndef AFC_GRAPH_FILTERS_H
#define AFC_GRAPH_FILTERS_H

#include "graph/promote.h"

/* It borrows the weights. */
node *node_filter(graph *g, node *input, node *weights, afc_border border, bool flips);

node *node_diff(graph *g, node *input, int order, int axis);

#endif
