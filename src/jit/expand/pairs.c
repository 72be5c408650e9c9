/* A reduction over all the pairs of a small set, such as the mean distance between the members of
 * an ensemble, becomes one inside another. The planner can then unroll the inner one, whose
 * elements stay in registers while the outer one loops. */
#include "jit/expand/expand.h"

#include "graph/reductions.h"
#include "kernel/compose.h"

enum { MIN_RESULTS = 1 << 12, MAX_OPS_ABOVE = 6 };

/* The axes of `whole` along which an operand of it is broadcast. */
static uint32_t broadcast_axes(const node *whole, const node *operand) {
  uint32_t axes = 0;
  for (int axis = 0, own = operand->rank - whole->rank; axis < whole->rank; axis++, own++)
    axes |= (uint32_t)(whole->words[axis] > 1 && (own < 0 || operand->words[own] == 1)) << axis;
  return axes;
}

/* Whether an op under `n` has one operand that lacks the inner axis, and one that lacks an outer.
 */
static bool pairs_up(const node *n, uint32_t inner, uint32_t outer, int ops_left) {
  bool lacks_inner = false, lacks_outer = false;
  for (int i = 0; n->kind == NODE_OP && ops_left && node_input(n, i); i++) {
    const node *operand = node_input(n, i);
    uint32_t axes = broadcast_axes(n, operand);
    if (operand->size == n->size && operand->rank == n->rank &&
        pairs_up(operand, inner, outer, ops_left - 1))
      return true;
    lacks_inner |= axes & inner && !(axes & outer);
    lacks_outer |= axes & outer && !(axes & inner);
  }
  return lacks_inner && lacks_outer;
}

/* The last axis that is reduced, of a reduction that has some. */
static int inner_axis(const node *n) {
  return 63 - __builtin_clzll((uint64_t)node_parameters(n)[0]);
}

static bool is_short(int64_t count) { return count > MAX_UNROLLED && count <= MAX_UNROLLED_PIECES; }

bool reduces_pairs(const node *n) {
  const node *input = n->inputs[0];
  uint32_t mask = (uint32_t)node_parameters(n)[0];
  if ((n->op != REDUCE_sum && n->op != REDUCE_min && n->op != REDUCE_max) || !mask ||
      n->size < MIN_RESULTS)
    return false;
  int axis = inner_axis(n);
  return is_short(input->words[axis]) && is_short(input->size / n->size / input->words[axis]) &&
         pairs_up(input, 1U << axis, mask & ~(1U << axis), MAX_OPS_ABOVE);
}

node *expand_pairs(graph *g, const node *n) {
  node *input = n->inputs[0];
  int axis = inner_axis(n);
  reduced_axes inner = {
      .mask = 1U << axis, .count = input->words[axis], .shape = node_shape(input)};
  inner.shape.at[axis] = 1;
  reduced_axes outer = {.mask = (uint32_t)node_parameters(n)[0],
                        .count = input->size / n->size / inner.count,
                        .shape = node_shape(n)};
  return node_reduction(g, node_reduction(g, node_retain(input), n->op, &inner), n->op, &outer);
}
