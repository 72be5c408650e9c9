#include "graph/checks.h"

#include "graph/elementwise.h"

enum { MAX_PROOF_DEPTH = 6 };

/* A range of integers, with both ends included. */
typedef struct interval {
  __int128 low, high;
} interval;

static __int128 least(__int128 a, __int128 b) { return a < b ? a : b; }
static __int128 most(__int128 a, __int128 b) { return a > b ? a : b; }

static interval interval_of_op(op op, interval a, interval b, interval otherwise) {
  switch (op) {
  case OP_cast: return a;
  case OP_add: return (interval){a.low + b.low, a.high + b.high};
  case OP_subtract: return (interval){a.low - b.high, a.high - b.low};
  case OP_minimum: return (interval){least(a.low, b.low), least(a.high, b.high)};
  case OP_maximum: return (interval){most(a.low, b.low), most(a.high, b.high)};
  case OP_remainder: return b.low > 0 ? (interval){0, b.high - 1} : otherwise;
  case OP_bitwise_and: return b.low >= 0 ? (interval){0, b.high} : otherwise;
  case OP_bitwise_right_shift:
    return a.low >= 0 && b.low >= 0 ? (interval){0, a.high >> least(b.low, 64)} : otherwise;
  case OP_multiply:
    return a.low >= 0 && b.low >= 0 && b.high <= INT64_MAX
               ? (interval){a.low * b.low, a.high * b.high}
               : otherwise;
  default: return otherwise;
  }
}

/* An interval that is sure to contain the elements of an array of integers or bools. */
static interval interval_of(const node *n, int depth) {
  interval whole = {dtype_lowest(n->dtype), dtype_highest(n->dtype)}, found = whole;
  const node *a = n->inputs[0], *b = n->inputs[1];
  if (n->kind == NODE_CONSTANT) {
    found.low = found.high = bits_to_integer(n->dtype, n->bits);
  } else if (n->kind == NODE_POSITION) {
    found = (interval){0, n->size - 1};
  } else if (n->kind == NODE_SORT && n->op & SORT_POSITIONS) {
    found = (interval){0, n->words[n->rank - 1] - 1};
  } else if (n->kind == NODE_REDUCE && finds_position(n->op)) {
    found = (interval){0, a->size / n->size - 1};
  } else if (depth > 0 && node_kinds[n->kind].is_view) {
    found = interval_of(a, depth - 1);
  } else if (depth > 0 && n->kind == NODE_OVERLAY) {
    interval under = interval_of(a, depth - 1), over = interval_of(b, depth - 1);
    found = (interval){least(under.low, over.low), most(under.high, over.high)};
  } else if (depth > 0 && n->kind == NODE_OP && is_integer(n->dtype) && !is_inexact(a->dtype) &&
             !n->inputs[2]) {
    found = interval_of_op(n->op, interval_of(a, depth - 1), b ? interval_of(b, depth - 1) : whole,
                           whole);
  }
  return found.low < whole.low || found.high > whole.high ? whole : found; /* it may wrap */
}

bool is_proven_within(const node *integers, int64_t low, int64_t end) {
  interval known = interval_of(integers, MAX_PROOF_DEPTH);
  return known.low >= low && known.high < end;
}

node *node_check(graph *g, check_kind kind, node *integers, int64_t low, int64_t end) {
  if (!integers || is_proven_within(integers, low, end))
    return integers;
  afc_dtype dtype = integers->dtype;
  afc_dims shape = node_shape(integers);
  return node_new(g, NODE_OP, OP_check, dtype, &shape,
                  INPUTS(node_integer(g, dtype, low), node_integer(g, dtype, end), integers),
                  &(int64_t){kind}, sizeof(int64_t));
}

node *node_after(graph *g, node *checked, node *value) { return NODE_OP(g, after, checked, value); }
