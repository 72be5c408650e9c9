#include "graph/powers.h"

#include <math.h>

#include "graph/elementwise.h"

enum { MAX_WHOLE = 16, MAX_PLAIN = 4 };

bool is_multiplied_power(double exponent) {
  if (exponent == rint(exponent))
    return fabs(exponent) <= MAX_WHOLE && (exponent > 2 || exponent < -1);
  return exponent == 1.5 || exponent == 2.5 || exponent == -0.5 || exponent == -1.5;
}

/* As for pow, -0 counts as 0 and -inf as inf. */
static node *half_power(graph *g, node *base, double exponent) {
  node *is_lowest = NODE_OP(g, equal, node_retain(base), node_real(g, base->dtype, -INFINITY));
  node *x = NODE_OP(g, where, is_lowest, node_real(g, base->dtype, INFINITY),
                    NODE_OP(g, add, node_retain(base), node_real(g, base->dtype, 0)));
  node *power = NODE_OP(g, sqrt, node_retain(x));
  if (exponent < 0)
    power = NODE_OP(g, divide, node_real(g, base->dtype, 1), power);
  for (int left = (int)fabs(exponent); left > 0; left--)
    power = node_op(g, exponent < 0 ? OP_divide : OP_multiply, INPUTS(power, node_retain(x)));
  node_release(g, x);
  return power;
}

/* A number, and what rounding it left out; NULL stands for nothing. */
typedef struct split {
  node *high, *low;
} split;

/* Takes `a`, and borrows `b`. */
static split split_product(graph *g, split a, split b, bool keeps_errors) {
  split product = {NODE_OP(g, multiply, node_retain(a.high), node_retain(b.high)), NULL};
  if (keeps_errors) {
    product.low = NODE_OP(g, fma, node_retain(a.high), node_retain(b.high),
                          NODE_OP(g, negative, node_retain(product.high)));
    if (a.low)
      product.low = NODE_OP(g, fma, node_retain(a.low), node_retain(b.high), product.low);
    if (b.low)
      product.low = NODE_OP(g, fma, node_retain(b.low), node_retain(a.high), product.low);
    if (!product.low) {
      node_release(g, product.high);
      product.high = NULL;
    }
  }
  node_release(g, a.high);
  node_release(g, a.low);
  return product;
}

static split split_inverse(graph *g, node *x, bool keeps_errors) {
  split inverse = {NODE_OP(g, divide, node_real(g, x->dtype, 1), node_retain(x)), NULL};
  if (!keeps_errors)
    return inverse;
  node *residual = NODE_OP(g, fma, NODE_OP(g, negative, node_retain(x)), node_retain(inverse.high),
                           node_real(g, x->dtype, 1));
  inverse.low = NODE_OP(g, multiply, residual, node_retain(inverse.high));
  return inverse.low ? inverse : (split){node_refuse(g, g->status, INPUTS(inverse.high)), NULL};
}

/* By squaring. That multiplies the first rounding errors, so a higher power carries them along, and
 * adds them at the end unless it is 0 or not finite. */
static node *whole_power(graph *g, node *x, int exponent) {
  bool keeps_errors = exponent > MAX_PLAIN || exponent < -2;
  split base = exponent < 0 ? split_inverse(g, x, keeps_errors) : (split){node_retain(x), NULL};
  split power = {node_retain(base.high), node_retain(base.low)};
  for (int size = exponent < 0 ? -exponent : exponent, bit = 30 - __builtin_clz((unsigned)size);
       bit >= 0; bit--) {
    power = split_product(g, power, power, keeps_errors);
    if (size >> bit & 1)
      power = split_product(g, power, base, keeps_errors);
  }
  node_release(g, base.high);
  node_release(g, base.low);
  if (!power.low)
    return power.high;
  node *is_small = NODE_OP(g, less, NODE_OP(g, abs, node_retain(power.low)),
                           NODE_OP(g, abs, node_retain(power.high)));
  node *sum = NODE_OP(g, add, node_retain(power.high), power.low);
  return NODE_OP(g, where, is_small, sum, power.high);
}

node *node_multiplied_power(graph *g, node *base, double exponent) {
  if (!base)
    return NULL;
  afc_dtype dtype = base->dtype;
  node *x = node_cast(g, base, is_half(dtype) ? AFC_F32 : dtype);
  node *power = !x                           ? NULL
                : exponent == rint(exponent) ? whole_power(g, x, (int)exponent)
                                             : half_power(g, x, exponent);
  node_release(g, x);
  return node_cast(g, power, dtype);
}
