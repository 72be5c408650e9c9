/* Records attention as one composite node. Its inputs are q, k and v, of at least two axes each,
 * then the mask if it has one, and then the i64 count of keys if that is an array. q has the
 * result's dtype. k and v have one dtype, which may be narrower. */
#ifndef AFC_GRAPH_ATTENTION_H
#define AFC_GRAPH_ATTENTION_H

#include "graph/promote.h"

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
