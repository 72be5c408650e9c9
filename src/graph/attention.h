/* Records attention as one composite node. Its inputs are q, k and v, of at least two axes each,
 * then the mask if it has one, and then the i64 count of keys if that is an array. q has the
 * result's dtype. k and v have one dtype, which may be narrower. */
#ifndef AFC_GRAPH_ATTENTION_H
#define AFC_GRAPH_ATTENTION_H

#include "graph/promote.h"

/* The last axes of an operand. */
enum { BATCH_AXIS = -4, HEAD_AXIS, LENGTH_AXIS, WIDTH_AXIS };

/* An axis that the array lacks has one element. */
static inline int64_t extent_along(const node *n, int axis) {
  return n->rank + axis < 0 ? 1 : n->words[n->rank + axis];
}

typedef struct attention_settings {
  double scale;
  int64_t is_causal, has_mask, has_count;
} attention_settings;

static inline const attention_settings *attention_settings_of(const node *n) {
  return (const attention_settings *)(node_parameters(n) + 1 + node_parameters(n)[0]);
}

/* The arguments of afc_attention. */
typedef struct attention_request {
  attention_settings settings;
  node *q, *k, *v, *mask;
  operand count;
} attention_request;

/* Borrows the nodes. */
node *node_attention(graph *g, attention_request r);

#endif
