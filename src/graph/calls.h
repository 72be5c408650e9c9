/* Records library calls, and describes their operands by strides, so that views need no copy. */
#ifndef AFC_GRAPH_CALLS_H
#define AFC_GRAPH_CALLS_H

#include "graph/node.h"
#include "kernel/device.h"

enum { MAX_CALL_SETTINGS = 64, MAX_CALL_RESULTS = 64 }; /* the settings count words */

/* An input that is pending is stored first. The settings are a whole number of words. */
typedef struct call_request {
  const library_call *library;
  const void *settings;
  size_t setting_bytes;
  int input_count;
  node *const *inputs;
} call_request;

#define CALL_REQUEST(library, settings, ...)                               \
  ((call_request){library, &(settings), sizeof(settings),                  \
                  (int)(sizeof((node *[]){__VA_ARGS__}) / sizeof(node *)), \
                  (node *[]){__VA_ARGS__}})

typedef struct array_type {
  afc_dtype dtype;
  afc_dims shape;
} array_type;

node *node_call(graph *g, call_request request, array_type result);

/* A call with several results, whose shapes the caller has checked. Any of them may be NULL. */
void node_call_many(graph *g, call_request request, int count, const array_type *types,
                    node **results);

/* Where an array's elements lie in another, the base, which is dense or a window. In elements. */
typedef struct layout {
  node *base; /* borrowed */
  int64_t offset, strides[AFC_MAX_DIMS];
} layout;

/* Looks through as many views as strides can describe. The base may be the array itself. */
layout layout_of(node *n);

/* The same, but a pending base may be so many times larger than the array, and not only twice. */
layout layout_within(node *n, int times);

/* The one stride that steps through these neighbouring axes in row-major order, if there is one.
 * It is 0 if they have at most one element. */
bool layout_merges(const layout *l, const int64_t *shape, int first, int count, int64_t *stride);

#endif
