/* Work that a library does, as a node. */
#ifndef AFC_GRAPH_CALLS_H
#define AFC_GRAPH_CALLS_H

#include "graph/node.h"
#include "kernel/device.h"

enum { MAX_CALL_SETTINGS = 32 };

/* The library gets the inputs as dense arrays, and the settings as they are. */
node *node_call(graph *g, const library_call *call, afc_dtype dtype, const afc_dims *shape,
                node_inputs inputs, int setting_count, const int64_t *settings);

#endif
