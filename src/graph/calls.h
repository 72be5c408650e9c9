/* Work that a library does, as a node, and its operands as strides. */
#ifndef AFC_GRAPH_CALLS_H
#define AFC_GRAPH_CALLS_H

#include "graph/node.h"
#include "kernel/device.h"

enum { MAX_CALL_SETTINGS = 32 }; /* in words */

/* An input that is pending is stored first. The settings are a whole number of words. */
node *node_call(graph *g, const library_call *call, afc_dtype dtype, const afc_dims *shape,
                node_inputs inputs, const void *settings, size_t settings_bytes);

/* Where an array's elements lie in another, the base, which is dense or a window. In elements. */
typedef struct layout {
  node *base; /* borrowed */
  int64_t offset, strides[AFC_MAX_DIMS];
} layout;

/* Looks through as many views as strides can describe. The base may be the array itself. */
layout layout_of(node *n);

/* The one stride that steps through these neighbouring axes in row-major order, if there is one.
 * It is 0 if they have at most one element. */
bool layout_merges(const layout *l, const int64_t *shape, int first, int count, int64_t *stride);

#endif
