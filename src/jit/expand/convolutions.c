#include "jit/expand/convolutions.h"

#include "core/error.h"
#include "core/integers.h"
#include "graph/calls.h"
#include "graph/elementwise.h"
#include "graph/views.h"
#include "jit/expand/expand.h"
#include "kernel/convolution.h"

/* What a part of a label counts. Channels are summed over, and filters are the weights' own. */
typedef enum role { BATCH, GROUP, CHANNEL, FILTER, POSITION, TAP, ROLES } role;

/* Below, the labels of factors are the numbers of parts. These follow them. */
enum { FIRST_SPATIAL_LABEL = MAX_PARTS };

typedef struct match {
  const contraction *contraction;
  int side;
  windows windows;     /* with further parts for the filters, which have no axis */
  labels roles[ROLES]; /* the parts of each, the outermost first */
  labels spatial;      /* a label for each axis that the windows slide along */
  label_set flipped;   /* the taps that the library takes in the other direction */
  view used;           /* the part of the array that is read */
  factor input;        /* the labels of that part, with those that share an axis split */
  int64_t extents[MAX_LABELS];
  convolution convolution;
} match;

static void append(labels *list, int label) { list->at[list->count++] = (uint8_t)label; }

/* ---- Recognizing one ---- */

static role role_of(const match *m, const label_part *p, bool is_spatial) {
  const contraction *c = m->contraction;
  if (has_label(own_labels(c, m->side), p->label))
    return is_spatial ? POSITION : BATCH;
  return !has_label(labels_as_set(&c->depth), p->label) ? GROUP : is_spatial ? TAP : CHANNEL;
}

/* The longest step comes first. */
static labels parts_along(const windows *w, int axis) {
  labels list = {0};
  for (int part = 0; part < w->part_count; part++) {
    if (w->parts[part].axis != axis)
      continue;
    int at = list.count++;
    for (; at > 0 && abs64(w->parts[list.at[at - 1]].step) < abs64(w->parts[part].step); at--)
      list.at[at] = list.at[at - 1];
    list.at[at] = (uint8_t)part;
  }
  return list;
}

/* An axis of batches, groups or channels. Its parts must step through it as the digits of one
 * number, with no padding. */
static bool match_plain_axis(match *m, int axis, const labels *parts) {
  const windows *w = &m->windows;
  int64_t low, high, length = 1,
                     step = parts->count ? w->parts[parts->at[parts->count - 1]].step : 1;
  for (int i = parts->count; i-- > 0; length *= w->parts[parts->at[i]].extent)
    if (w->parts[parts->at[i]].step != step * length)
      return false;
  for (int i = 0; i < parts->count; i++) {
    append(&m->roles[role_of(m, &w->parts[parts->at[i]], false)], parts->at[i]);
    append(&m->input.labels, parts->at[i]);
  }
  m->used.shape.at[axis] = length;
  m->used.maps[axis].offset = w->offsets[axis];
  m->used.maps[axis].step = step;
  windows_range(w, axis, &low, &high);
  return low >= 0 && high < w->array->words[axis] && w->spacings[axis] == 1;
}

/* Padding at the end that no window reaches changes nothing, so this takes the nearest to `before`.
 * It is negative if the windows stop a stride or more short of the end. */
static int64_t padding_after(spatial_axis *a) {
  int64_t reach = (a->positions - 1) * a->stride + (a->taps - 1) * a->dilation + 1;
  int64_t least = reach - a->before - a->image;
  if (a->positions == 1)
    a->stride = max64(a->before - least + 1, 1);
  return clamp64(a->before, least, least + a->stride - 1);
}

/* The windows start at `first` in an array of this extent. The library gets a slice of it if they
 * leave out either end. */
static bool describe_forward(spatial_axis *a, int64_t extent, int64_t first, int64_t *start) {
  *start = max64(first, 0);
  a->before = *start - first;
  a->image = extent - *start;
  a->after = padding_after(a);
  a->image += min64(a->after, 0);
  a->after = max64(a->after, 0);
  return a->image > 0;
}

static bool describe_transposed(spatial_axis *a, int64_t extent, int64_t first, int64_t spacing) {
  if (a->stride != 1)
    return false;
  *a = (spatial_axis){
      a->positions, a->taps, extent, spacing, a->dilation, first + (a->taps - 1) * a->dilation, 0};
  a->after = padding_after(a);
  return a->before >= 0 && a->after >= 0;
}

/* An axis with a position, a tap or both. */
static bool match_spatial_axis(match *m, int axis, const labels *parts) {
  const windows *w = &m->windows;
  convolution *c = &m->convolution;
  if (c->rank == MAX_SPATIAL_AXES)
    return false;
  spatial_axis *a = &c->axes[c->rank];
  *a = (spatial_axis){.taps = 1, .positions = 1, .stride = 1, .dilation = 1};
  for (int i = 0; i < parts->count; i++) {
    const label_part *p = &w->parts[parts->at[i]];
    role r = role_of(m, p, true);
    int64_t *count = r == TAP ? &a->taps : &a->positions;
    if (*count > 1 || (r == POSITION && p->step < 0))
      return false;
    *count = p->extent;
    *(r == TAP ? &a->dilation : &a->stride) = abs64(p->step);
    append(&m->roles[r], parts->at[i]);
    if (r == TAP && (p->step < 0) != (c->kind == CONVOLUTION_TRANSPOSED))
      m->flipped |= (label_set)1 << parts->at[i];
  }
  int64_t first, last, extent = w->array->words[axis];
  windows_range(w, axis, &first, &last);
  if (c->kind == CONVOLUTION_FORWARD
          ? !describe_forward(a, extent, first, &m->used.maps[axis].offset)
          : !describe_transposed(a, extent, first, w->spacings[axis]))
    return false;
  int label = FIRST_SPATIAL_LABEL + (int)c->rank++;
  m->extents[label] = m->used.shape.at[axis] = c->kind == CONVOLUTION_FORWARD ? a->image : extent;
  append(&m->spatial, label);
  append(&m->input.labels, label);
  return true;
}

static bool match_axis(match *m, int axis) {
  labels parts = parts_along(&m->windows, axis);
  int64_t low, high;
  windows_range(&m->windows, axis, &low, &high);
  bool slides = low < 0 || high >= m->windows.array->words[axis], has_groups = false;
  for (int i = 0; i < parts.count; i++) {
    slides |= m->windows.parts[parts.at[i]].slides;
    has_groups |= role_of(m, &m->windows.parts[parts.at[i]], false) == GROUP;
  }
  return (slides && !has_groups ? match_spatial_axis : match_plain_axis)(m, axis, &parts);
}

static int64_t count_of(const match *m, role r) {
  return (int64_t)labels_size(labels_as_set(&m->roles[r]), m->extents);
}

static bool match_convolution(match *m) {
  const contraction *c = m->contraction;
  windows *w = &m->windows;
  for (int i = 0; i < c->order.count; i++) {
    int label = c->order.at[i];
    if (!has_label(own_labels(c, !m->side), label))
      continue;
    if (w->part_count == MAX_PARTS)
      return false;
    append(&m->roles[FILTER], w->part_count);
    w->parts[w->part_count++] = (label_part){label, NO_AXIS, 1, c->extents[label], 0, false};
  }
  for (int part = 0; part < w->part_count; part++)
    m->extents[part] = w->parts[part].extent;
  convolution *conv = &m->convolution;
  m->used = view_identity(w->array);
  conv->kind = windows_are_spread(w) ? CONVOLUTION_TRANSPOSED : CONVOLUTION_FORWARD;
  for (int axis = 0; axis < w->array->rank; axis++)
    if (!match_axis(m, axis))
      return false;
  conv->dtype = c->factors[LEFT].array->dtype;
  conv->batch = count_of(m, BATCH);
  conv->groups = count_of(m, GROUP);
  conv->channels = count_of(m, conv->kind == CONVOLUTION_FORWARD ? CHANNEL : FILTER);
  conv->filters = count_of(m, conv->kind == CONVOLUTION_FORWARD ? FILTER : CHANNEL);
  return conv->rank > 0 && m->input.labels.count <= AFC_MAX_DIMS;
}

/* ---- Its arrays, as the library numbers their axes ---- */

static labels join_lists(int count, const labels *const *lists) {
  labels all = {0};
  for (int i = 0; i < count; i++)
    labels_append(&all, lists[i], UINT64_MAX);
  return all;
}
#define JOIN_LISTS(...) join_lists(4, (const labels *const[]){__VA_ARGS__})

/* The parts of these labels, in row-major order. */
static labels parts_of(const match *m, const labels *list) {
  labels parts = {0};
  for (int i = 0; i < list->count; i++)
    for (int part = m->windows.part_count; part-- > 0;) /* outer parts were split off later */
      if (m->windows.parts[part].label == list->at[i])
        append(&parts, part);
  return parts;
}

/* Takes over an array whose elements go in the order of `from`, and puts them in that of `to`. */
static node *reorder(graph *g, const match *m, node *array, const labels *from, const labels *to,
                     const afc_dims *shape) {
  afc_dims split = labels_shape(from, m->extents);
  factor f = {node_reshape(g, array, &split), *from};
  if (!f.array)
    return NULL;
  REQUIRE(g, factor_arrange(g, &f, to), f.array);
  return node_reshape(g, f.array, shape);
}

static afc_dims shape_of(const convolution *c, convolution_array which) {
  afc_dims shape = {.count = 2 + (int)c->rank};
  convolution_layout(c, which, shape.at, (int64_t[MAX_CONVOLUTION_RANK]){0});
  return shape;
}

static node *input_of(graph *g, const match *m) {
  const labels *r = m->roles, order = JOIN_LISTS(&r[BATCH], &r[GROUP], &r[CHANNEL], &m->spatial);
  afc_dims shape = shape_of(&m->convolution, convolution_input(&m->convolution));
  node *used = node_view(g, node_retain(m->windows.array), &m->used);
  return reorder(g, m, used, &m->input.labels, &order, &shape);
}

static node *weights_of(graph *g, const match *m) {
  factor f = m->contraction->factors[!m->side];
  labels own = {0};
  labels_append(&own, &f.labels, labels_of(&f));
  node_retain(f.array);
  REQUIRE(g, factor_arrange(g, &f, &own), f.array);
  labels parts = parts_of(m, &own);
  afc_dims split = labels_shape(&parts, m->extents), flips = {0};
  for (int axis = 0; axis < parts.count; axis++)
    if (has_label(m->flipped, parts.at[axis]))
      flips.at[flips.count++] = axis;
  if (flips.count && (f.array = node_reshape(g, f.array, &split)))
    f.array = node_flip(g, f.array, &flips);
  bool is_forward = m->convolution.kind == CONVOLUTION_FORWARD;
  const labels *r = m->roles, order = JOIN_LISTS(&r[GROUP], &r[is_forward ? FILTER : CHANNEL],
                                                 &r[is_forward ? CHANNEL : FILTER], &r[TAP]);
  afc_dims shape = shape_of(&m->convolution, WEIGHTS);
  return reorder(g, m, f.array, &parts, &order, &shape);
}

/* ---- The call ---- */

static bool lies_as_wanted(const convolution *c, convolution_array which, const layout *l) {
  int64_t extents[MAX_CONVOLUTION_RANK], strides[MAX_CONVOLUTION_RANK];
  convolution_layout(c, which, extents, strides);
  for (int axis = 0; axis < 2 + c->rank; axis++)
    if (extents[axis] > 1 && strides[axis] != l->strides[axis])
      return false;
  return true;
}

/* Whether the array lies with its channels last, and not also with them first. */
static bool lies_channels_last(convolution c, convolution_array which, const layout *l) {
  c.channels_last = 0;
  bool is_first = lies_as_wanted(&c, which, l);
  c.channels_last = ALL_CHANNELS_LAST;
  return !is_first && lies_as_wanted(&c, which, l);
}

static void note_layouts(convolution *c, node *input, node *weights) {
  layout of_input = layout_of(input), of_weights = layout_of(weights);
  bool is_last = lies_channels_last(*c, convolution_input(c), &of_input);
  bool is_unwritten = node_is_pending(of_input.base) && of_input.base->kind != NODE_CALL;
  c->channels_last = is_last << convolution_input(c) |
                     lies_channels_last(*c, WEIGHTS, &of_weights) << WEIGHTS |
                     (is_last || is_unwritten) << convolution_result(c);
}

/* Rewrites a pending op to read its own copy with the channels last, and gives that. Its other
 * readers, such as a residual connection, would otherwise compute it again from all its inputs. */
static node *share_copy(graph *g, node *op) {
  int last = op->rank - 1, count = 0;
  node *inputs[MAX_INPUTS];
  for (; node_input(op, count); count++)
    inputs[count] = node_retain(op->inputs[count]);
  node *moved = node_new_like(g, op, count, inputs);
  if (moved)
    moved->clock = op->clock; /* so that it is stale if the op is */
  moved = node_move_axis(g, moved, 1, last);
  node *copy = moved ? node_copy_as(g, moved, op->dtype) : NULL;
  node *back = node_move_axis(g, node_retain(copy), last, 1);
  REQUIRE(g, node_become(g, op, back ? node_copy_as(g, back, op->dtype) : NULL), copy);
  return copy;
}

/* Whether the array has all the elements of its base, in the same order. */
static bool is_whole_base(const node *array, const layout *l) {
  int64_t stride;
  return array->size == l->base->size && layout_merges(l, array->words, 0, array->rank, &stride) &&
         stride == 1;
}

bool undoes_permutation(node *n) {
  if (!node_kinds[n->kind].is_view || n->is_slice || !node_kinds[n->inputs[0]->kind].is_view)
    return false;
  layout l = layout_of(n);
  return l.base->kind == NODE_CALL && is_whole_base(n, &l);
}

node *expand_undone_permutation(graph *g, node *n) {
  afc_dims shape = node_shape(n);
  return node_new(g, NODE_RESHAPE, RESHAPE_OF_VIEWS, n->dtype, &shape,
                  INPUTS(node_retain(layout_of(n).base)), NULL, 0);
}

/* Whether the array is the whole of an op that has other readers too. */
static bool is_shared_op(const node *array, const layout *l) {
  const node *op = l->base;
  return op->kind == NODE_OP && op->rank == array->rank && is_whole_base(array, l) &&
         memcmp(op->words, array->words, op->rank * sizeof *op->words) == 0 &&
         op->references - op->handles > 2; /* the windows are one, and the array another */
}

/* Takes over the array, and gives one that has its elements as the library wants them. */
static node *operand_of(graph *g, convolution *c, convolution_array which, node *array) {
  layout l = layout_of(array);
  if (array->dtype == c->dtype && lies_as_wanted(c, which, &l)) {
    c->offsets[which == WEIGHTS] = l.offset;
    node_retain(l.base);
    node_release(g, array);
    return l.base;
  }
  if (array->dtype == c->dtype && has_channels_last(c, which) && is_shared_op(array, &l)) {
    node *copy = share_copy(g, l.base);
    node_release(g, array);
    return copy;
  }
  array = has_channels_last(c, which) ? node_move_axis(g, array, 1, array->rank - 1) : array;
  return array ? node_copy_as(g, array, (afc_dtype)c->dtype) : NULL;
}

/* Takes over both arrays. */
static node *record_call(graph *g, const library_call *library, match *m, node *input,
                         node *weights) {
  convolution *c = &m->convolution;
  afc_dtype dtype = weights->dtype;
  input = node_cast(g, input, dtype);
  input = input ? operand_of(g, c, convolution_input(c), input) : NULL;
  weights = operand_of(g, c, WEIGHTS, weights);
  const labels *r = m->roles;
  labels written = has_channels_last(c, convolution_result(c))
                       ? JOIN_LISTS(&r[BATCH], &r[POSITION], &r[GROUP], &r[FILTER])
                       : JOIN_LISTS(&r[BATCH], &r[GROUP], &r[FILTER], &r[POSITION]);
  labels wanted = parts_of(m, &m->contraction->order);
  bool is_in_order = memcmp(written.at, wanted.at, (size_t)wanted.count) == 0;
  afc_dims shape = labels_shape(&m->contraction->order, m->contraction->extents);
  node *call = node_call(
      g, CALL_REQUEST(library, *c, input, weights),
      (array_type){(afc_dtype)c->dtype, is_in_order ? shape : labels_shape(&written, m->extents)});
  return node_cast(g, is_in_order ? call : reorder(g, m, call, &written, &wanted, &shape), dtype);
}

static afc_status offer(graph *g, device *d, match *m, node **result) {
  const convolution_methods *library = d->libraries.convolutions;
  convolution *c = &m->convolution;
  node *input = input_of(g, m), *weights = weights_of(g, m);
  afc_status status = input && weights ? AFC_OK : g->status;
  bool is_accepted = false;
  if (status == AFC_OK) {
    note_layouts(c, input, weights);
    status = library->accept(d, c, &is_accepted);
  }
  if (status != AFC_OK || !is_accepted) {
    node_refuse(g, status, INPUTS(input, weights));
    return status;
  }
  *result = record_call(g, library->call, m, input, weights);
  return *result ? AFC_OK : g->status;
}

/* Whether it had better be a product of stored windows. The gradient of a layer's weights is, whose
 * windows are few and as large as an image. So are others that a library lacks or is slow at, if
 * their windows fit in its workspace. */
static bool suits_blas(const device *d, const match *m) {
  enum { MAX_LAYER_TAPS = 49 };
  const convolution *c = &m->convolution;
  int64_t taps = convolution_taps(c);
  if (c->kind != CONVOLUTION_FORWARD || c->filters == 1)
    return false;
  if (taps > MAX_LAYER_TAPS && taps / 2 >= count_of(m, POSITION))
    return true;
  bool is_bank = c->rank == 1 && c->groups * c->channels == 1 &&
                 c->filters > d->libraries.convolutions->max_bank_filters;
  return (is_bank || is_complex(c->dtype)) &&
         node_bytes(m->contraction->factors[m->side].array) <= convolution_workspace_limit(c);
}

afc_status convolve_by_library(graph *g, device *d, contraction *c, int side, node **result) {
  afc_dtype dtype = c->factors[side].array->dtype;
  *result = NULL;
  /* If the library cannot do the padding, it may still take a padded copy. */
  const node *tried = NULL;
  for (int sees_zeros = 1; sees_zeros >= 0 && is_inexact(dtype) && !*result; sees_zeros--) {
    match m = {.contraction = c, .side = side};
    if (!find_windows(&c->factors[side], sees_zeros, &m.windows) || m.windows.array == tried)
      break;
    tried = m.windows.array;
    if (match_convolution(&m)) {
      TRY(suits_blas(d, &m) ? contract_by_library(g, d, c, result) : AFC_OK);
      TRY(!*result && is_float(dtype) ? offer(g, d, &m, result) : AFC_OK);
    }
    if (windows_are_spread(&m.windows))
      break;
  }
  return AFC_OK;
}
