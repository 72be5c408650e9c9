/* Expands a convolution that no library takes into a chain of multiply-adds, one for each tap,
 * under a loop over what is left of the depth. Each step of the loop then has loads that
 * neighbouring results share, and the planner stores the padded input, so no step has a guard. */
#include "core/integers.h"
#include "graph/elementwise.h"
#include "graph/products.h"
#include "graph/reductions.h"
#include "graph/views.h"
#include "jit/expand/convolutions.h"
#include "kernel/compose.h"

enum {
  MIN_RESULTS = 1 << 14, /* fewer do not pay for a kernel for each shape of window */
  COMPLEX_TAP = 4,       /* has the code of so many real ones */
};

/* Along each axis of the depth, `count` blocks of `length` taps that follow from `start` on. */
typedef struct blocks {
  afc_dims start, length, count;
} blocks;

/* Whether it counts the places of a window. One that cuts channels into groups is none. */
static bool is_tap(const contraction *c, const windows *w, const label_part *part) {
  label_set depth = labels_as_set(&c->depth), groups = c->sets[LEFT] & c->sets[RIGHT] & ~depth;
  for (const label_part *p = w->parts; p < w->parts + w->part_count; p++)
    if (p->axis == part->axis && has_label(groups, p->label))
      return false;
  return part->slides && has_label(depth, part->label);
}

/* Whether a plain sum is better: the planner unrolls a short one over windows, and fuses it with
 * the padding. That costs a guard for each tap near the edges, which adds up in small images. */
static bool suits_a_plain_sum(const contraction *c, int side, const windows *w) {
  const double max_guards = 1.5; /* that matter, for each element of the input */
  label_set depth = labels_as_set(&c->depth), taps = 0, channels = 0;
  for (const label_part *p = w->parts; p < w->parts + w->part_count; p++)
    *(is_tap(c, w, p) ? &taps : &channels) |= depth & (label_set)1 << p->label;
  if (!taps || channels)
    return !taps;
  double padded = 1, inside = 1;
  for (int axis = 0; axis < w->array->rank; axis++) {
    int64_t low, high;
    windows_range(w, axis, &low, &high);
    padded *= (double)(high - low + 1);
    inside *= (double)(min64(high, w->array->words[axis] - 1) - max64(low, 0) + 1);
  }
  double overlap = (double)c->factors[side].array->size / padded;
  return labels_size(depth, c->extents) <= MAX_UNROLLED_PIECES &&
         overlap * (1 - inside / padded) < max_guards;
}

/* A block has the taps along the array's last axes that fit in a step, or else part of a row. */
static blocks choose_blocks(int64_t most, const contraction *c, const windows *w) {
  blocks b = {{.count = c->depth.count}, .count = labels_shape(&c->depth, c->extents)};
  b.length = b.start;
  for (int i = 0; i < b.length.count; i++)
    b.length.at[i] = 1;
  int64_t taps = 1;
  for (int axis = w->array->rank; axis-- > 0;)
    for (const label_part *p = w->parts; p < w->parts + w->part_count; p++) {
      if (p->axis != axis || !is_tap(c, w, p))
        continue;
      int place = labels_find(&c->depth, p->label);
      int64_t *count = &b.count.at[place];
      if (taps > 1 && *count * taps > most)
        continue;
      int64_t length = max64(*count <= most ? *count : ceil_power_of_two(most + 1) / 2, 1);
      b.length.at[place] *= length;
      *count /= length;
      taps *= length;
    }
  return b;
}

/* What one tap of each block reads. The factor's last axes are the depth. */
static node *tap_of(graph *g, node *array, const blocks *b, const afc_dims *tap) {
  view v = view_identity(array);
  for (int i = 0, axis = array->rank - tap->count; i < tap->count; i++, axis++) {
    v.shape.at[axis] = b->count.at[i];
    v.maps[axis].offset = b->start.at[i] + tap->at[i];
    v.maps[axis].step = b->length.at[i];
  }
  return node_cast(g, node_view(g, node_retain(array), &v), summing_dtype(array->dtype));
}

static node *sum_blocks(graph *g, const contraction *c, const blocks *b) {
  afc_dtype wide = summing_dtype(c->factors[LEFT].array->dtype);
  afc_dims tap = {.count = c->depth.count}, depth = tap;
  node *sum = node_integer(g, wide, 0);
  for (int axis = 0; axis >= 0 && sum;) {
    node *x = tap_of(g, c->factors[LEFT].array, b, &tap);
    node *y = tap_of(g, c->factors[RIGHT].array, b, &tap);
    sum = is_float(wide) ? NODE_OP(g, fma, x, y, sum)
                         : NODE_OP(g, add, sum, NODE_OP(g, multiply, x, y));
    for (axis = tap.count - 1; axis >= 0 && ++tap.at[axis] == b->length.at[axis]; axis--)
      tap.at[axis] = 0;
  }
  for (int i = 0; i < depth.count; i++)
    depth.at[i] = i - depth.count;
  return node_sum_in_dtype(g, sum, &depth);
}

afc_status convolve_by_taps(graph *g, const target_costs *costs, contraction *c, int side,
                            const windows *w, node **result) {
  *result = NULL;
  if (c->order.count + c->depth.count > AFC_MAX_DIMS || windows_are_spread(w) ||
      labels_size(labels_as_set(&c->order), c->extents) < MIN_RESULTS ||
      suits_a_plain_sum(c, side, w))
    return AFC_OK;
  TRY(align_factors(g, c));
  blocks b = choose_blocks(
      costs->max_step_taps / (is_complex(c->factors[side].array->dtype) ? COMPLEX_TAP : 1), c, w);
  node *sum = sum_blocks(g, c, &b);
  for (int i = 0; i < c->depth.count; i++) { /* only a row that was cut leaves any taps */
    b.start.at[i] = b.count.at[i] * b.length.at[i];
    int64_t rest = c->extents[c->depth.at[i]] - b.start.at[i];
    if (rest) {
      b.length.at[i] = rest;
      b.count.at[i] = 1;
      sum = NODE_OP(g, add, sum, sum_blocks(g, c, &b));
      break;
    }
    b.start.at[i] = 0;
  }
  *result = node_cast(g, sum, c->factors[LEFT].array->dtype);
  return *result ? AFC_OK : g->status;
}
