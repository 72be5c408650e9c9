#include "jit/formula/segments.h"

#include <math.h>
#include <stdlib.h>

#include "core/error.h"

enum { MAX_VIEW_DEPTH = 4, PATTERN_NODES = 8 };

afc_status segments_begin(segments *s, const walk *w, size_t root_count, node *const *roots) {
  s->count = (int32_t)w->order.count;
  s->nodes = calloc(w->order.count, sizeof *s->nodes);
  if (!s->nodes)
    return fail_out_of_memory();
  for (int32_t at = 0; at < s->count; at++) {
    node *n = w->order.at[at];
    bool is_view = n->kind == NODE_VIEW || n->kind == NODE_RESHAPE;
    int depth = is_view ? s->nodes[n->inputs[0]->slot].view_depth + 1 : 0;
    bool is_cheap = !n->inputs[0] || (is_view && depth <= MAX_VIEW_DEPTH);
    s->nodes[at] = (listed_node){n, at, (uint8_t)(is_cheap ? depth : 0), is_cheap};
  }
  for (size_t i = 0; i < root_count; i++)
    if (node_is_pending(roots[i]))
      s->nodes[roots[i]->slot] = (listed_node){roots[i], s->count, 0, false};
  for (int32_t at = s->count - 1; at >= 0; at--) {
    const listed_node *user = &s->nodes[at];
    int32_t use = user->is_cheap ? user->last_use : at;
    for (int i = 0; i < MAX_INPUTS && user->node->inputs[i]; i++) {
      listed_node *input = &s->nodes[user->node->inputs[i]->slot];
      input->last_use = use > input->last_use ? use : input->last_use;
    }
  }
  return AFC_OK;
}

/* Ranks places by the ops just before them. Equal places then win wherever a step repeats, so the
 * segments of a long loop are alike and share their kernels. */
static uint64_t pattern_at(const segments *s, int32_t end) {
  uint64_t pattern = 0;
  for (int32_t at = end - PATTERN_NODES; at < end; at++)
    pattern =
        (pattern + s->nodes[at].node->kind * 256U + s->nodes[at].node->op) * 0x9e3779b97f4a7c15U;
  return pattern;
}

int32_t segment_end(const segments *s, int32_t start) {
  if (s->count - start <= MAX_SEGMENT_NODES)
    return s->count;
  double ending_bytes[MAX_SEGMENT_NODES] = {0}, live_bytes = 0, least = INFINITY;
  uint64_t best_pattern = 0;
  int32_t best = start + MAX_SEGMENT_NODES;
  for (int32_t i = 0; i < MAX_SEGMENT_NODES; i++) {
    const listed_node *n = &s->nodes[start + i];
    live_bytes -= ending_bytes[i];
    if (n->is_cheap)
      continue;
    live_bytes += (double)node_bytes(n->node);
    if (n->last_use - start < MAX_SEGMENT_NODES)
      ending_bytes[n->last_use - start] += (double)node_bytes(n->node);
    if (i < MAX_SEGMENT_NODES / 2 || live_bytes > least)
      continue;
    uint64_t pattern = pattern_at(s, start + i + 1);
    if (live_bytes < least || pattern <= best_pattern) {
      least = live_bytes;
      best_pattern = pattern;
      best = start + i + 1;
    }
  }
  return best;
}
