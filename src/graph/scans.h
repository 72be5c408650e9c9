/* Records running results along an axis. */
#ifndef AFC_GRAPH_SCANS_H
#define AFC_GRAPH_SCANS_H

#include "graph/promote.h"

node *node_cumulative(graph *g, node *input, scan scan, int axis, bool include_initial);

/* Borrows its operands. */
node *node_linear_recurrence(graph *g, const operand operands[2], int axis);

/* For other builders: along the last axis, in the input's own dtype. */
node *node_running_sum(graph *g, node *input);

#endif
