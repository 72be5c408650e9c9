/* Cuts a long graph into segments of bounded size, in time proportional to its length. */
#ifndef AFC_JIT_FORMULA_SEGMENTS_H
#define AFC_JIT_FORMULA_SEGMENTS_H

#include "jit/formula/walk.h"

enum { MAX_SEGMENT_NODES = 512 };

typedef struct listed_node {
  node *node;
  int32_t last_use;   /* the place of the last node that needs it; past the end for a root */
  uint8_t view_depth; /* how many views lie between it and a leaf or a node that is worth storing */
  bool is_cheap;      /* it is described again in each segment that needs it, and never stored */
} listed_node;

typedef struct segments {
  listed_node *nodes;
  int32_t count;
} segments;

/* Copies the walk's order. Free s->nodes afterwards. */
afc_status segments_begin(segments *s, const walk *w, size_t root_count, node *const *roots);

/* Where the segment that begins at `start` ends: where the fewest bytes have to be stored. */
int32_t segment_end(const segments *s, int32_t start);

/* Whether a segment that ends at `end` must store this node of its own. */
static inline bool outlives(const listed_node *n, int32_t end) {
  return !n->is_cheap && n->last_use >= end;
}

#endif
