/* Records the common literal powers of floats as products, which cost a fraction of pow. */
#ifndef AFC_GRAPH_POWERS_H
#define AFC_GRAPH_POWERS_H

#include "graph/node.h"

/* Whether the exponent is a small whole number or half of one, but for 0, 0.5, 1, -1 and 2. */
bool is_multiplied_power(double exponent);

/* Within 3 roundings, and with pow's zeros and infinities. */
node *node_multiplied_power(graph *g, node *base, double exponent);

#endif
