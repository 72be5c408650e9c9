/* Records Fourier transforms, and the helpers that go with them. */
#ifndef AFC_GRAPH_TRANSFORMS_H
#define AFC_GRAPH_TRANSFORMS_H

#include "graph/node.h"
#include "kernel/transform.h"

/* `length` is that of the last axis of a real result. */
node *node_transform(graph *g, node *input, transform_kind kind, const afc_dims *axes,
                     int64_t length);

/* Moves the frequency 0 to the middle of each axis, or back. */
node *node_centre(graph *g, node *input, const afc_dims *axes, bool back);

node *node_frequencies(graph *g, int64_t length, double spacing, afc_dtype dtype, bool is_halved);

#endif
