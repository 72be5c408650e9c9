/* Makes one node of equal literals, so that a kernel computes what they have in common once: 2 * u
 * at each point of a stencil, say. Which literals are equal becomes part of the plan, so this suits
 * only those that are the same each time, as the numbers in the text of a formula are. */
#ifndef AFC_GRAPH_SHARED_LITERALS_H
#define AFC_GRAPH_SHARED_LITERALS_H

#include "graph/node.h"

void begin_sharing_literals(graph *g);
void end_sharing_literals(graph *g);

/* Takes the node of an operand's literal, and gives it or an equal one. */
node *shared_literal(graph *g, node *literal);

#endif
