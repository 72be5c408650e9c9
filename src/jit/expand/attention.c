/* Expands attention: into a library's call where there is one, or else into afc's own kernel. Both
 * read their operands through strides, so a view is copied only if strides cannot describe it. */
#include "graph/attention.h"

#include <math.h>

#include "graph/calls.h"
#include "graph/combine.h"
#include "graph/elementwise.h"
#include "graph/generators.h"
#include "graph/views.h"
#include "jit/expand/expand.h"
#include "kernel/attention.h"

enum { OUTERS, BATCHES, HEADS, ROWS, COLUMNS, AXES };
enum { ALIGNED_HALVES = MAX_ALIGNMENT / 2 };
enum { PROJECTED_PARTS = 3 }; /* q, k and v are often cut from one product, and then need it all */

typedef struct attending {
  graph *graph;
  const node *node;
  node *mask, *count;  /* the node's own, or NULL */
  bool is_interleaved; /* the result has the heads of a query side by side */
  attention_types types;
  attention_layout layout;
  node *inputs[ATTENTION_INPUTS]; /* what the strides refer to; NULL after a failure */
} attending;

/* Takes over an operand, and gives it five axes, with the batch's extents in the first two. */
static node *with_five_axes(const attending *a, node *operand) {
  if (!operand)
    return NULL;
  afc_dims whole = node_shape(a->node);
  afc_dims five = AFC_DIMS(a->layout.outers, a->layout.batches, 1, 1, 1);
  for (int axis = HEADS; axis < AXES; axis++) {
    five.at[axis] = extent_along(operand, axis - AXES);
    if (whole.count + axis >= AXES)
      whole.at[whole.count + axis - AXES] = five.at[axis];
  }
  operand = node_broadcast_to(a->graph, operand, &whole);
  return operand ? node_reshape(a->graph, operand, &five) : NULL;
}

/* Gives the array that the strides refer to. Axes of extent 1 get a stride of 0, and so broadcast.
 */
static node *strides_of(node *five, strided *s) {
  layout l = layout_within(five, PROJECTED_PARTS);
  for (int axis = 0; axis < AXES; axis++)
    l.strides[axis] *= five->words[axis] > 1;
  *s = (strided){l.offset,         l.strides[OUTERS], l.strides[BATCHES],
                 l.strides[HEADS], l.strides[ROWS],   l.strides[COLUMNS]};
  return l.base;
}

static bool is_aligned(node *five) {
  strided s;
  const node *base = strides_of(five, &s);
  int64_t steps = s.offset | s.outer | s.batch | s.head | s.row;
  int64_t address = base->kind == NODE_WINDOW ? (intptr_t)base->window.address : 0;
  return s.column == 1 && ((steps * dtype_bytes(base->dtype)) | address) % MAX_ALIGNMENT == 0;
}

/* Takes over an array of five axes. */
static void set_input(attending *a, int which, node *five) {
  attention_layout *l = &a->layout;
  strided *all[] = {&l->q, &l->k, &l->v, &l->mask};
  if (!five)
    return;
  a->inputs[which] = node_retain(strides_of(five, all[which]));
  if (which == INPUT_MASK)
    a->types.mask_dtype = five->dtype;
  else
    a->types.is_aligned &=
        is_aligned(five) && five->words[COLUMNS] * dtype_bytes(five->dtype) % MAX_ALIGNMENT == 0;
  node_release(a->graph, five);
}

/* Sets the strides of a dense result whose rows have this length, and gives its shape. */
static afc_dims lay_out_result(attending *a, int64_t width) {
  attention_layout *l = &a->layout;
  int64_t heads = l->key_heads * l->group, batch = heads * l->queries * width;
  afc_dims shape = node_shape(a->node);
  l->out = (strided){0, l->batches * batch, batch, l->queries * width, width, 1};
  shape.at[shape.count - 1] = a->types.value_width;
  /* What reads the result is likely to put the heads back as q had them, which then is no copy. */
  a->is_interleaved =
      l->q.head && abs64(l->q.head) < abs64(l->q.row) && a->node->references > a->node->handles;
  if (a->is_interleaved) {
    l->out.head = width;
    l->out.row = heads * width;
    shape.at[shape.count - 3] = l->queries;
    shape.at[shape.count - 2] = heads;
  }
  return shape;
}

/* Takes over the inputs. */
static node *record_call(attending *a, const library_call *call, const void *settings, size_t bytes,
                         array_type result) {
  if (!a->mask)
    a->inputs[INPUT_MASK] = node_retain(a->inputs[INPUT_Q]);
  if (!a->count)
    a->inputs[INPUT_COUNT] = node_retain(a->inputs[INPUT_Q]);
  return node_call(a->graph, (call_request){call, settings, bytes, ATTENTION_INPUTS, a->inputs},
                   result);
}

static node *with_heads_first(const attending *a, node *result) {
  return a->is_interleaved && result
             ? node_move_axis(a->graph, result, result->rank - 3, result->rank - 2)
             : result;
}

/* ---- afc's own kernel ---- */

static node *by_kernel(attending a, const target *t) {
  graph *g = a.graph;
  afc_dtype real = attention_real(&a.types), dtype = a.node->dtype;
  for (int i = INPUT_Q; i <= INPUT_V; i++)
    set_input(&a, i, with_five_axes(&a, node_retain(a.node->inputs[i])));
  if (a.mask) {
    bool is_readable = a.mask->dtype == AFC_BOOL || a.mask->dtype == a.types.key_dtype;
    node *mask = node_cast(g, node_retain(a.mask), is_readable ? a.mask->dtype : real);
    set_input(&a, INPUT_MASK, with_five_axes(&a, mask));
  }
  a.inputs[INPUT_COUNT] = node_retain(a.count);
  attention_kernel k = {{.types = a.types}, .items_per_block = 1, .layout = a.layout};
  t->attention->fit(t, &k);
  int64_t width = a.types.value_width, rows = a.node->size / width;
  array_type result = {dtype, lay_out_result(&a, width + (k.splits > 1 ? PART_EXTRA : 0))};
  k.constants.is_split = k.splits > 1;
  k.items = attention_items(&k) * k.splits;
  k.blocks = ceil_div(k.items, k.items_per_block);
  k.layout.out = a.layout.out;
  array_type of_parts = {real, AFC_DIMS(k.splits, rows, width + PART_EXTRA)};
  node *call =
      record_call(&a, &attention_call.call, &k, sizeof k, k.splits > 1 ? of_parts : result);
  if (k.blocks > INT32_MAX)
    return node_fail(g, call, AFC_ERROR_LIMIT,
                     "attention of shape %s has too many heads for one launch", SHAPE_TEXT(a.node));
  if (k.splits == 1)
    return with_heads_first(&a, call);
  attention_merge merge = {{{dtype, dtype, NO_MASK, .value_width = width}, .method = MERGE_SPLITS},
                           ceil_div(a.node->size, t->attention->merged_elements),
                           k.splits,
                           rows};
  return with_heads_first(&a,
                          node_call(g, CALL_REQUEST(&attention_call.call, merge, call), result));
}

/* ---- A library's ---- */

/* Takes over an array of five axes, and gives one whose rows are aligned, padded with zeros. */
static node *aligned(graph *g, node *five, bool keeps_padding) {
  if (!five)
    return NULL;
  layout l = layout_within(five, PROJECTED_PARTS);
  int64_t width = five->words[COLUMNS], padding = round_up(width, ALIGNED_HALVES) - width;
  bool suits = is_aligned(five) && !(padding && keeps_padding);
  for (int axis = 0; axis < AXES; axis++)
    suits &= l.strides[axis] > 0 || five->words[axis] == 1;
  if (suits)
    return five;
  if (!padding)
    return node_copy_as(g, five, five->dtype);
  return node_pad(g, five, &AFC_DIMS(0, 0, 0, 0, 0), &AFC_DIMS(0, 0, 0, 0, padding),
                  integer_operand(0));
}

/* Floats to add, with one element along each axis that the mask only repeats, but for the keys. */
static node *as_bias(const attending *a) {
  graph *g = a->graph;
  afc_dtype half = a->node->dtype;
  node *mask = with_five_axes(a, node_retain(a->mask));
  for (int axis = 0; axis < COLUMNS && mask; axis++)
    if (!layout_of(mask).strides[axis] && mask->words[axis] > 1)
      mask = node_part(g, mask, axis, 0, 1);
  if (!mask)
    return NULL;
  afc_dims shape = node_shape(mask);
  shape.at[COLUMNS] = a->layout.keys;
  mask = mask->dtype == AFC_BOOL
             ? NODE_OP(g, where, mask, node_real(g, half, 0), node_real(g, half, -INFINITY))
             : node_cast(g, mask, mask->dtype == half ? half : AFC_F32);
  return aligned(g, mask ? node_broadcast_to(g, mask, &shape) : NULL, false);
}

/* A library reads whole tiles of keys and values, so those past the count must be zeros. */
static node *existing(const attending *a, int which) {
  graph *g = a->graph;
  node *input = node_retain(a->node->inputs[which]);
  if (!a->count || which == INPUT_Q)
    return input;
  node *places = node_positions(g, AFC_DIMS(a->layout.keys, 1));
  return NODE_OP(g, where, NODE_OP(g, less, places, node_retain(a->count)), input,
                 node_real(g, a->node->dtype, 0));
}

/* With no keys a library would write nothing. One key of zeros gives zeros too. */
static node *counts_of_batches(const attending *a) {
  graph *g = a->graph;
  afc_dims row = AFC_DIMS(attention_count_row(&a->layout));
  node *keys = NODE_OP(g, maximum, node_retain(a->count), node_integer(g, AFC_I64, 1));
  keys = NODE_OP(g, minimum, keys, node_integer(g, AFC_I64, a->layout.keys));
  node *rows[] = {node_constant(g, AFC_I32, (uint64_t)a->layout.queries, &row),
                  keys ? node_copy(g, keys, AFC_I32, &row) : NULL};
  node *both = rows[0] && rows[1] ? node_concat(g, 2, (node *[]){rows[0], rows[1]}, 0) : NULL;
  node_release(g, rows[0]);
  node_release(g, rows[1]);
  return both;
}

static bool suits_library(const attending *a, const attention_methods *library) {
  const attention_layout *l = &a->layout;
  return library && is_half(a->node->dtype) && l->queries >= library->min_queries &&
         attention_heads(l) * attention_rows(l) >= library->min_rows &&
         (!a->count || attention_rows(l) >= library->min_counted_rows);
}

/* Leaves the result NULL if the library refuses. */
static afc_status by_library(attending a, device *d, node **result) {
  graph *g = a.graph;
  attention_layout *l = &a.layout;
  int64_t width = a.types.value_width;
  l->batches *= l->outers;
  l->outers = 1;
  a.types.width = round_up(a.types.width, ALIGNED_HALVES);
  a.types.value_width = round_up(width, ALIGNED_HALVES);
  for (int i = INPUT_Q; i <= INPUT_V; i++)
    set_input(&a, i, aligned(g, with_five_axes(&a, existing(&a, i)), true));
  set_input(&a, INPUT_MASK, a.mask ? as_bias(&a) : NULL);
  a.inputs[INPUT_COUNT] = a.count ? counts_of_batches(&a) : NULL;
  array_type type = {a.node->dtype, lay_out_result(&a, a.types.value_width)};
  attention_problem p = {a.types, *l};
  node *call = record_call(&a, &d->libraries.attention->call, &p, sizeof p, type);
  bool is_accepted = false;
  afc_status status = call ? d->libraries.attention->accept(d, &p, &is_accepted) : g->status;
  if (!is_accepted) {
    node_release(g, call);
    return status;
  }
  *result = with_heads_first(&a, call);
  if (*result && width < a.types.value_width)
    *result = node_part(g, *result, a.node->rank - 1, 0, width);
  return *result ? AFC_OK : g->status;
}

node *expand_attention(graph *g, device *d, const target *t, const node *n) {
  const attention_settings *s = attention_settings_of(n);
  const node *q = n->inputs[INPUT_Q], *k = n->inputs[INPUT_K], *v = n->inputs[INPUT_V];
  int64_t heads = extent_along(q, HEAD_AXIS),
          key_heads = max64(extent_along(k, HEAD_AXIS), extent_along(v, HEAD_AXIS));
  int64_t batches = extent_along(n, BATCH_AXIS), queries = extent_along(q, LENGTH_AXIS),
          width = extent_along(v, WIDTH_AXIS);
  attending a = {g,
                 n,
                 s->has_mask ? node_input(n, INPUT_MASK) : NULL,
                 s->has_count ? node_input(n, INPUT_MASK + (int)s->has_mask) : NULL,
                 .types = {n->dtype, k->dtype, NO_MASK, extent_along(q, WIDTH_AXIS), width, true},
                 .layout = {n->size / (batches * heads * queries * width), batches, key_heads,
                            heads / key_heads, queries, extent_along(k, LENGTH_AXIS), s->is_causal,
                            s->has_count, .scale = s->scale}};
  node *result = NULL;
  if (t == d->target && suits_library(&a, d->libraries.attention))
    REQUIRE(g, by_library(a, d, &result), NULL);
  return result ? result : by_kernel(a, t);
}
