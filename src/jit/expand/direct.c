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

enum { MIN_RESULTS = 1 << 14 }; /* fewer do not pay for a kernel for each shape of window */

/* Whether a plain sum is better: the planner unrolls a short one over windows, and fuses it with
 * the padding. That costs a guard for each tap near the edges, which adds up in small images. */
static bool suits_a_plain_sum(const contraction *c, int side, const windows *w) {
  label_set depth = labels_as_set(&c->depth);
  for (const label_part *p = w->parts; p < w->parts + w->part_count; p++)
    if (has_label(depth, p->label) && !p->slides)
      return false;
  double padded = 1, inside = 1;
  for (int axis = 0; axis < w->array->rank; axis++) {
    int64_t low, high;
    windows_range(w, axis, &low, &high);
    padded *= (double)(high - low + 1);
    inside *= (double)(min64(high, w->array->words[axis] - 1) - max64(low, 0) + 1);
  }
  double overlap = (double)c->factors[side].array->size / padded;
  return labels_size(depth, c->extents) <= MAX_UNROLLED_PIECES &&
         overlap * (1 - inside / padded) < 1;
}

/* The labels of the depth that go into the chain: those along the array's last axes that fit. */
static labels chained_labels(const target_costs *costs, const contraction *c, const windows *w) {
  label_set depth = labels_as_set(&c->depth), chained = 0;
  int most = labels_size(depth, c->extents) <= MAX_UNROLLED_PIECES ? MAX_UNROLLED_PIECES
                                                                   : costs->max_step_taps;
  for (int axis = w->array->rank; axis-- > 0;)
    for (const label_part *p = w->parts; p < w->parts + w->part_count; p++) {
      label_set more = (chained | (label_set)1 << p->label) & depth;
      if (p->axis == axis && (p->slides || most == MAX_UNROLLED_PIECES) &&
          labels_size(more, c->extents) <= most)
        chained = more;
    }
  labels list = {0};
  labels_append(&list, &c->depth, chained);
  return list;
}

/* The factor at one index along its last axes. */
static node *tap_of(graph *g, node *array, const afc_dims *tap) {
  view v = view_identity(array);
  v.shape.count -= tap->count;
  for (int axis = 0; axis < tap->count; axis++)
    v.maps[v.shape.count + axis] = (axis_map){NO_AXIS, tap->at[axis], 1, 1, NO_BORDER, NO_AXIS};
  return node_cast(g, node_view(g, node_retain(array), &v), summing_dtype(array->dtype));
}

static node *chain_products(graph *g, const contraction *c, const labels *chained) {
  afc_dtype wide = summing_dtype(c->factors[LEFT].array->dtype);
  afc_dims window = labels_shape(chained, c->extents), tap = {.count = window.count};
  node *sum = node_integer(g, wide, 0);
  for (int axis = 0; axis >= 0 && sum;) {
    node *x = tap_of(g, c->factors[LEFT].array, &tap);
    node *y = tap_of(g, c->factors[RIGHT].array, &tap);
    sum = is_float(wide) ? NODE_OP(g, fma, x, y, sum)
                         : NODE_OP(g, add, sum, NODE_OP(g, multiply, x, y));
    for (axis = tap.count - 1; axis >= 0 && ++tap.at[axis] == window.at[axis]; axis--)
      tap.at[axis] = 0;
  }
  return sum;
}

afc_status convolve_by_taps(graph *g, const target_costs *costs, contraction *c, int side,
                            const windows *w, node **result) {
  labels chained = chained_labels(costs, c, w), all = c->order;
  *result = NULL;
  if (!chained.count || c->order.count + c->depth.count > AFC_MAX_DIMS || windows_are_spread(w) ||
      labels_size(labels_as_set(&c->order), c->extents) < MIN_RESULTS ||
      suits_a_plain_sum(c, side, w))
    return AFC_OK;
  labels_append(&all, &c->depth, ~labels_as_set(&chained));
  afc_dims looped = {.count = all.count - c->order.count};
  for (int i = 0; i < looped.count; i++)
    looped.at[i] = c->order.count + i;
  labels_append(&all, &chained, UINT64_MAX);
  TRY(factor_arrange(g, &c->factors[LEFT], &all));
  TRY(factor_arrange(g, &c->factors[RIGHT], &all));
  node *sum = chain_products(g, c, &chained);
  sum = looped.count ? node_sum_in_dtype(g, sum, &looped) : sum;
  *result = node_cast(g, sum, c->factors[LEFT].array->dtype);
  return *result ? AFC_OK : g->status;
}
