#include "graph/shared_literals.h"

#include "core/integers.h"

void begin_sharing_literals(graph *g) { g->literals.are_shared = true; }

void end_sharing_literals(graph *g) {
  while (g->literals.count)
    node_release(g, g->literals.at[--g->literals.count]);
  g->literals.are_shared = false;
}

node *shared_literal(graph *g, node *literal) {
  if (!g->literals.are_shared || !literal || literal->kind != NODE_CONSTANT)
    return literal;
  for (int i = 0; i < g->literals.count; i++) {
    node *known = g->literals.at[i];
    if (known->kind == NODE_CONSTANT && known->dtype == literal->dtype &&
        known->bits == literal->bits) {
      node_release(g, literal);
      return node_retain(known);
    }
  }
  if (g->literals.count < COUNT_OF(g->literals.at))
    g->literals.at[g->literals.count++] = node_retain(literal);
  return literal;
}
