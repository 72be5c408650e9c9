/* Records the caller's own elementwise code. */
#ifndef AFC_GRAPH_MAPS_H
#define AFC_GRAPH_MAPS_H

#include "graph/promote.h"

/* The text of an afc_map: the names of its operands, and where in it the body starts. */
typedef struct map_text {
  const char *text;
  int body, count;
  struct {
    int start, length;
  } names[MAX_MAPPED];
} map_text;

/* Borrows the operands. */
node *node_map(graph *g, const map_text *map, afc_dtype result, const operand *operands);

#endif
