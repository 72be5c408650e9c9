/* Expands a filter. A few weights become a chain of multiply-adds, one for each. Many become a
 * loop: a sum over blocks of weights, with a short chain in each step. */
#include "core/integers.h"
#include "graph/combine.h"
#include "graph/elementwise.h"
#include "graph/reductions.h"
#include "graph/views.h"
#include "jit/expand/expand.h"
#include "kernel/compose.h"

enum {
  MIN_CHAINED_SIZE = 1 << 14, /* fewer results do not pay for a kernel for each shape of weights */
  MAX_CHAINED_ROW = 64,       /* a chain gains most where rows share their loads */
};

typedef struct filter {
  graph *graph;
  node *padded, *weights;
  afc_dims shape; /* of the result */
  int max_step_taps, alignment;
} filter;

/* Along each axis of the weights, `count` blocks of `length` taps that follow from `start` on. */
typedef struct blocks {
  afc_dims start, length, count;
} blocks;

static int64_t product_of(const afc_dims *lengths) {
  int64_t product = 1;
  for (int axis = 0; axis < lengths->count; axis++)
    product *= lengths->at[axis];
  return product;
}

/* What one tap of each block reads: a weight, or a shifted part of the input. The view has an axis
 * for each that has several blocks, and then those of the result. */
static node *view_of_tap(const filter *f, node *input, bool is_weight, const blocks *b,
                         const afc_dims *tap) {
  view v = view_identity(input);
  int skipped = input->rank - tap->count, loops = 0;
  for (int axis = 0; axis < tap->count; axis++)
    if (b->count.at[axis] > 1)
      v.shape.at[loops++] = b->count.at[axis];
  v.shape.count = is_weight && !loops ? 0 : loops + f->shape.count;
  for (int axis = 0; axis < f->shape.count; axis++)
    v.shape.at[loops + axis] = is_weight ? 1 : f->shape.at[axis];
  for (int axis = 0; axis < input->rank; axis++)
    v.maps[axis].source = is_weight ? NO_AXIS : loops + axis;
  for (int axis = 0, loop = 0; axis < tap->count; axis++) {
    axis_map *map = &v.maps[skipped + axis];
    map->offset = b->start.at[axis] + tap->at[axis];
    if (b->count.at[axis] > 1) {
      map->window = map->source;
      map->source = loop++;
      map->step = b->length.at[axis];
    }
  }
  return node_view(f->graph, node_retain(input), &v);
}

/* Adds the taps of each block to `sum`. */
static node *chain_taps(const filter *f, const blocks *b, node *sum) {
  graph *g = f->graph;
  afc_dims tap = {.count = f->weights->rank};
  for (int64_t left = product_of(&b->length); left > 0 && sum; left--) {
    node *x = view_of_tap(f, f->padded, false, b, &tap);
    node *w = view_of_tap(f, f->weights, true, b, &tap);
    sum = is_float(f->padded->dtype) ? NODE_OP(g, fma, x, w, sum)
                                     : NODE_OP(g, add, sum, NODE_OP(g, multiply, x, w));
    for (int axis = tap.count - 1; axis >= 0 && ++tap.at[axis] == b->length.at[axis]; axis--)
      tap.at[axis] = 0;
  }
  return sum;
}

static node *zero_for(const filter *f) { return node_integer(f->graph, f->padded->dtype, 0); }

static node *sum_blocks(const filter *f, const blocks *b) {
  afc_dims loops = {0};
  for (int axis = 0; axis < b->count.count; axis++)
    if (b->count.at[axis] > 1) {
      loops.at[loops.count] = loops.count;
      loops.count++;
    }
  return node_sum_in_dtype(f->graph, chain_taps(f, b, zero_for(f)), &loops);
}

static blocks one_block(const node *weights) {
  blocks b = {{.count = weights->rank}, node_shape(weights), {.count = weights->rank}};
  for (int axis = 0; axis < weights->rank; axis++)
    b.count.at[axis] = 1;
  return b;
}

/* What a block leaves of each row takes another loop, so one that divides the rows comes first. */
static int64_t block_length(int64_t length, int64_t most, bool is_one_of_many_rows) {
  for (int64_t part = most; is_one_of_many_rows && 2 * part > most - 2 && part > 1; part--)
    if (length % part == 0)
      return part;
  return ceil_power_of_two(most + 1) / 2;
}

/* Takes from `rest` as many whole blocks as it has. The last axes stay whole while they fit a step,
 * and there are more steps than the planner would unroll again. */
static blocks take_blocks(const filter *f, blocks *rest) {
  blocks b = *rest;
  int64_t most = min64(f->max_step_taps, product_of(&b.length) / (MAX_UNROLLED + 2)), taps = 1;
  int axis = b.length.count - 1;
  for (; taps * b.length.at[axis] <= most; axis--)
    taps *= b.length.at[axis];
  bool has_rows = product_of(&b.length) > taps * b.length.at[axis];
  b.length.at[axis] = block_length(b.length.at[axis], most / taps, has_rows && !f->alignment);
  b.count.at[axis] = rest->length.at[axis] / b.length.at[axis];
  rest->start.at[axis] += b.count.at[axis] * b.length.at[axis];
  rest->length.at[axis] %= b.length.at[axis];
  while (axis-- > 0) {
    b.count.at[axis] = b.length.at[axis];
    b.length.at[axis] = 1;
  }
  return b;
}

static node *loop_over_taps(const filter *f) {
  blocks rest = one_block(f->weights), first = take_blocks(f, &rest);
  node *sum = sum_blocks(f, &first);
  while (sum && product_of(&rest.length) > f->max_step_taps) {
    blocks next = take_blocks(f, &rest);
    sum = NODE_OP(f->graph, add, sum, sum_blocks(f, &next));
  }
  return chain_taps(f, &rest, sum);
}

/* Lengthens the rows of the input and of the result to whole vectors, so that loads are aligned. */
static node *loop_over_aligned_rows(filter f) {
  graph *g = f.graph;
  int last = f.shape.count - 1;
  int64_t unit = max64(f.alignment / dtype_bytes(f.padded->dtype), 1), length = f.shape.at[last];
  f.shape.at[last] = round_up(length, unit);
  int64_t old = f.padded->words[last];
  afc_dims before = {.count = f.shape.count}, after = before;
  after.at[last] = round_up(old + f.shape.at[last] - length, unit) - old;
  node_retain(f.padded);
  if (after.at[last])
    f.padded = node_pad_border(g, f.padded, &before, &after, AFC_BORDER_CLAMP);
  node *sum = f.padded ? loop_over_taps(&f) : NULL;
  node_release(g, f.padded);
  return sum && length < f.shape.at[last] ? node_part(g, sum, last, 0, length) : sum;
}

static node *sum_windows(graph *g, node *padded, node *weights) {
  afc_dims window = node_shape(weights), axes = {.count = window.count};
  for (int i = 0; i < axes.count; i++)
    axes.at[i] = i - axes.count;
  node *windows = node_sliding_window_view(g, node_retain(padded), &window, &axes);
  node *products = NODE_OP(g, multiply, windows, node_retain(weights));
  return products ? node_reduce(g, products, REDUCE_sum, &axes, false) : NULL;
}

static bool has_long_rows(const node *weights) {
  return weights->rank && weights->words[weights->rank - 1] > MAX_CHAINED_ROW;
}

node *expand_filter(graph *g, const target *t, const node *n) {
  filter f = {g,
              n->inputs[0],
              n->inputs[1],
              node_shape(n),
              t->costs.max_step_taps,
              t->costs.filter_alignment};
  bool can_loop = f.weights->rank + n->rank <= AFC_MAX_DIMS;
  if (can_loop && n->size < MIN_CHAINED_SIZE)
    return sum_windows(g, f.padded, f.weights);
  if (can_loop && (f.weights->size > t->costs.max_chained_taps || has_long_rows(f.weights)))
    return loop_over_aligned_rows(f);
  blocks all = one_block(f.weights);
  return chain_taps(&f, &all, zero_for(&f));
}
