#include "graph/views.h"

#include <inttypes.h>
#include <string.h>

#include "core/integers.h"
#include "graph/window.h"

enum { MAX_STENCIL_SHIFT = 4 };

view view_identity(const node *input) {
  view v;
  v.shape = node_shape(input);
  for (int axis = 0; axis < input->rank; axis++)
    v.maps[axis] = (axis_map){axis, 0, 1, 1, NO_BORDER, NO_AXIS};
  return v;
}

int64_t slice_slack(int64_t extent, int64_t length, int64_t step) {
  int64_t slack = extent - 1 - (length - 1) * abs64(step);
  return length > 0 && (slack - 1) / 2 >= abs64(step) ? slack : 0;
}

bool is_even_share(int64_t extent, int64_t length) {
  return extent == 2 * length || extent == 3 * length || extent == 4 * length;
}

node *node_view(graph *g, node *input, const view *v) {
  if (!input)
    return NULL;
  return node_new(g, NODE_VIEW, 0, input->dtype, &v->shape, INPUTS(input), v->maps,
                  input->rank * sizeof(axis_map));
}

static node *rewindow(graph *g, node *input, int64_t offset, const afc_dims *shape,
                      const int64_t *strides) {
  window memory = input->window;
  if (offset && input->size)
    memory.address += offset * dtype_bytes(input->dtype);
  node *n = node_window(g, &memory, input->dtype, shape, strides);
  node_release(g, input);
  return n;
}

/* A view that only moves the origin and changes strides: of a window, it is a window. */
static node *strided_view(graph *g, node *input, const view *v) {
  if (input->kind != NODE_WINDOW)
    return node_view(g, input, v);
  int64_t offset = 0, strides[AFC_MAX_DIMS] = {0};
  uint8_t slack[AFC_MAX_DIMS] = {0};
  bool is_slice = false;
  for (int axis = 0; axis < input->rank; axis++) {
    const axis_map *map = &v->maps[axis];
    offset += map->offset * node_parameters(input)[axis];
    if (map->source == NO_AXIS)
      continue;
    strides[map->source] = map->step * node_parameters(input)[axis];
    int64_t extent = input->words[axis], length = v->shape.at[map->source];
    int64_t own = is_even_share(extent, length) ? 0 : slice_slack(extent, length, map->step);
    slack[map->source] = (uint8_t)min64(input->window.slack[axis] + own, UINT8_MAX);
    is_slice |= slack[map->source] > 0;
  }
  node *n = rewindow(g, input, offset, &v->shape, strides);
  if (n) {
    memcpy(n->window.slack, slack, sizeof slack);
    n->is_slice = is_slice;
  }
  return n;
}

static node *slice_view(graph *g, node *input, const view *v) {
  node *n = strided_view(g, input, v);
  if (n && n->kind == NODE_VIEW)
    n->is_slice = true;
  return n;
}

/* Inserts an axis of extent 1 into the result. */
static void insert_axis(view *v, int input_rank, int at) {
  for (int axis = v->shape.count++; axis > at; axis--)
    v->shape.at[axis] = v->shape.at[axis - 1];
  v->shape.at[at] = 1;
  for (int axis = 0; axis < input_rank; axis++)
    v->maps[axis].source += v->maps[axis].source >= at;
}

/* Removes an axis from the result, which then reads it at its offset. */
static void drop_axis(view *v, int input_rank, int at) {
  v->shape.count--;
  for (int axis = at; axis < v->shape.count; axis++)
    v->shape.at[axis] = v->shape.at[axis + 1];
  for (int axis = 0; axis < input_rank; axis++) {
    int64_t *source = &v->maps[axis].source;
    *source = *source == at ? NO_AXIS : *source - (*source > at);
  }
}

static afc_status scale_extent(int64_t *extent, int64_t factor) {
  if (factor < 0)
    return fail(AFC_ERROR_SHAPE, "cannot repeat a negative number of times (%" PRId64 ")", factor);
  if (__builtin_mul_overflow(*extent, factor, extent))
    return fail(AFC_ERROR_LIMIT, "%" PRId64 " repetitions are past the limit of 2^56 elements",
                factor);
  return AFC_OK;
}

node *node_broadcast_to(graph *g, node *input, const afc_dims *shape) {
  if (!input)
    return NULL;
  REQUIRE(g, shape_size(shape, &(int64_t){0}), input);
  if (input->rank > shape->count || !shape_fits_into(input->rank, input->words, shape))
    return node_fail(g, input, AFC_ERROR_SHAPE,
                     "shape %s does not broadcast to %s; from the end, each of its extents must be "
                     "the same or 1",
                     SHAPE_TEXT(input), DIMS_TEXT(shape));
  view v = view_identity(input);
  v.shape = *shape;
  for (int axis = 0; axis < input->rank; axis++)
    v.maps[axis].source = input->words[axis] == 1 ? NO_AXIS : axis + shape->count - input->rank;
  return node_view(g, input, &v);
}

node *node_tile(graph *g, node *input, const afc_dims *repetitions) {
  REQUIRE(g, dims_check_count(repetitions, "the repetitions"), input);
  view v = view_identity(input);
  while (v.shape.count < repetitions->count)
    insert_axis(&v, input->rank, 0);
  for (int back = 1; back <= repetitions->count; back++) {
    int64_t factor = repetitions->at[repetitions->count - back];
    REQUIRE(g, scale_extent(&v.shape.at[v.shape.count - back], factor), input);
  }
  for (int axis = 0; axis < input->rank; axis++)
    v.maps[axis].border = AFC_BORDER_WRAP;
  return node_view(g, input, &v);
}

node *node_repeat(graph *g, node *input, int64_t repeats, int axis) {
  REQUIRE(g, axis_resolve(axis, input->rank, &axis), input);
  view v = view_identity(input);
  REQUIRE(g, scale_extent(&v.shape.at[axis], repeats), input);
  v.maps[axis].divisor = repeats;
  return node_view(g, input, &v);
}

/* Fills in an extent of -1. */
static afc_status resolve_shape(const node *input, const afc_dims *asked, afc_dims *shape) {
  TRY(dims_check_count(asked, "the shape"));
  *shape = *asked;
  int unknown = NO_AXIS;
  for (int axis = 0; axis < shape->count; axis++)
    if (shape->at[axis] == -1) {
      if (unknown != NO_AXIS)
        return fail(AFC_ERROR_SHAPE,
                    "shape %s has more than one -1; only one extent can be inferred",
                    DIMS_TEXT(asked));
      shape->at[unknown = axis] = 1;
    }
  int64_t size;
  TRY(shape_size(shape, &size));
  if (unknown == NO_AXIS ? size != input->size : size == 0 || input->size % size != 0)
    return fail(AFC_ERROR_SHAPE,
                "cannot reshape %s into %s; the new shape must hold %" PRId64 " elements",
                SHAPE_TEXT(input), DIMS_TEXT(asked), input->size);
  if (unknown != NO_AXIS)
    shape->at[unknown] = input->size / size;
  return AFC_OK;
}

node *node_reshape(graph *g, node *input, const afc_dims *shape) {
  if (!input)
    return NULL;
  afc_dims resolved;
  REQUIRE(g, resolve_shape(input, shape, &resolved), input);
  if (input->kind != NODE_WINDOW || !window_is_dense(input))
    return node_new(g, NODE_RESHAPE, 0, input->dtype, &resolved, INPUTS(input), NULL, 0);
  int64_t strides[AFC_MAX_DIMS];
  dense_strides(resolved.count, resolved.at, strides);
  return rewindow(g, input, 0, &resolved, strides);
}

node *node_expand_dims(graph *g, node *input, int axis) {
  REQUIRE(g, rank_check(input->rank + 1), input);
  REQUIRE(g, axis_resolve(axis, input->rank + 1, &axis), input);
  view v = view_identity(input);
  insert_axis(&v, input->rank, axis);
  return strided_view(g, input, &v);
}

node *node_squeeze(graph *g, node *input, const afc_dims *axes) {
  uint32_t mask;
  REQUIRE(g, axes_resolve(axes, input->rank, &mask), input);
  view v = view_identity(input);
  for (int axis = input->rank - 1; axis >= 0; axis--)
    if (mask >> axis & 1 && input->words[axis] == 1)
      drop_axis(&v, input->rank, axis);
    else if (mask >> axis & 1 && axes->count != AFC_ALL_AXES.count)
      return node_fail(
          g, input, AFC_ERROR_SHAPE,
          "axis %d of shape %s is not 1, so it cannot be dropped; afc_index picks from it", axis,
          SHAPE_TEXT(input));
  return strided_view(g, input, &v);
}

node *node_permute_dims(graph *g, node *input, const afc_dims *axes) {
  if (!input)
    return NULL;
  uint32_t mask;
  REQUIRE(g, dims_check_count(axes, "the axes"), input);
  REQUIRE(g, axes_resolve(axes, input->rank, &mask), input);
  if (axes->count != input->rank)
    return node_fail(g, input, AFC_ERROR_ARGUMENT,
                     "axes %s are not a permutation of %d axes; list each once", DIMS_TEXT(axes),
                     input->rank);
  view v = view_identity(input);
  for (int axis = 0; axis < input->rank; axis++) {
    int64_t from = floor_mod(axes->at[axis], input->rank);
    v.maps[from].source = axis;
    v.shape.at[axis] = input->words[from];
  }
  return strided_view(g, input, &v);
}

afc_status check_has_matrices(const node *input) {
  if (input->rank < 2)
    return fail(AFC_ERROR_SHAPE, "shape %s has fewer than 2 dimensions, so it holds no matrix",
                SHAPE_TEXT(input));
  return AFC_OK;
}

node *node_matrix_transpose(graph *g, node *input) {
  if (!input)
    return NULL;
  REQUIRE(g, check_has_matrices(input), input);
  return node_moveaxis(g, input, -1, -2);
}

node *node_moveaxis(graph *g, node *input, int from, int to) {
  REQUIRE(g, axis_resolve(from, input->rank, &from), input);
  REQUIRE(g, axis_resolve(to, input->rank, &to), input);
  afc_dims axes = {.count = input->rank};
  for (int axis = 0, other = 0; axis < input->rank; axis++) {
    other += other == from;
    axes.at[axis] = axis == to ? from : other++;
  }
  return node_permute_dims(g, input, &axes);
}

node *node_move_axis(graph *g, node *input, int from, int to) {
  return !input || from == to ? input : node_moveaxis(g, input, from, to);
}

node *node_part(graph *g, node *input, int axis, int64_t start, int64_t length) {
  if (!input)
    return NULL;
  view v = view_identity(input);
  v.shape.at[axis] = length;
  v.maps[axis].offset = start;
  if (start < 0 || start + length > input->words[axis])
    v.maps[axis].border = AFC_BORDER_CLAMP;
  return node_view(g, input, &v);
}

node *node_flip(graph *g, node *input, const afc_dims *axes) {
  uint32_t mask;
  REQUIRE(g, axes_resolve(axes, input->rank, &mask), input);
  view v = view_identity(input);
  for (int axis = 0; axis < input->rank; axis++)
    if (mask >> axis & 1) {
      v.maps[axis].offset = input->words[axis] - 1;
      v.maps[axis].step = -1;
    }
  return strided_view(g, input, &v);
}

node *node_roll(graph *g, node *input, int64_t shift, int axis) {
  REQUIRE(g, axis_resolve(axis, input->rank, &axis), input);
  view v = view_identity(input);
  int64_t extent = input->words[axis], forwards = floor_mod(shift, max64(extent, 1));
  v.maps[axis].offset = -forwards;
  v.maps[axis].border = AFC_BORDER_WRAP;
  node *n = node_view(g, input, &v);
  if (n && min64(forwards, extent - forwards) > MAX_STENCIL_SHIFT &&
      abs64(2 * forwards - extent) > 1)
    n->op = VIEW_FAR_ROLL;
  return n;
}

/* Python's rule for a slice bound: from the end if negative, then kept within [low, high]. */
static int64_t slice_bound(int64_t bound, int64_t omitted, int64_t extent, bool backwards) {
  if (bound == AFC_OMIT)
    return omitted;
  return clamp64(bound < 0 ? bound + extent : bound, -(int64_t)backwards, extent - backwards);
}

afc_status view_slice(view *v, size_t count, const afc_range *ranges) {
  if (count > (size_t)v->shape.count)
    return fail(AFC_ERROR_ARGUMENT,
                "%zu ranges are too many for shape %s; there is at most one for each axis", count,
                DIMS_TEXT(&v->shape));
  if (count && !ranges)
    return fail(AFC_ERROR_ARGUMENT, "the ranges are NULL");
  for (size_t axis = 0; axis < count; axis++) {
    const afc_range *range = &ranges[axis];
    if (range->step == 0)
      return fail(AFC_ERROR_ARGUMENT, "the step along axis %zu is 0; 1 takes every element", axis);
    int64_t step = range->step == AFC_OMIT ? 1 : range->step, extent = v->shape.at[axis];
    int64_t start = slice_bound(range->start, step < 0 ? extent - 1 : 0, extent, step < 0);
    int64_t stop = slice_bound(range->stop, step < 0 ? -1 : extent, extent, step < 0);
    int64_t length = ceil_div(max64(step < 0 ? start - stop : stop - start, 0), abs64(step));
    v->shape.at[axis] = length;
    v->maps[axis].offset = length ? start : 0;
    v->maps[axis].step = length > 1 ? step : 1;
  }
  return AFC_OK;
}

node *node_slice(graph *g, node *input, size_t count, const afc_range *ranges) {
  view v = view_identity(input);
  REQUIRE(g, view_slice(&v, count, ranges), input);
  return slice_view(g, input, &v);
}

node *node_index(graph *g, node *input, int64_t position, int axis) {
  REQUIRE(g, axis_resolve(axis, input->rank, &axis), input);
  int64_t extent = input->words[axis];
  if (position < -extent || position >= extent)
    return node_fail(g, input, AFC_ERROR_ARGUMENT,
                     "index %" PRId64
                     " is out of range for axis %d of shape %s; it must be at least %" PRId64
                     " and less than %" PRId64,
                     position, axis, SHAPE_TEXT(input), -extent, extent);
  view v = view_identity(input);
  v.maps[axis].offset = floor_mod(position, extent);
  drop_axis(&v, input->rank, axis);
  return slice_view(g, input, &v);
}

afc_status border_check(afc_border border) {
  if ((unsigned)border > AFC_BORDER_SYMMETRIC)
    return fail(AFC_ERROR_ARGUMENT,
                "%d is not a border mode; they go from AFC_BORDER_CLAMP to AFC_BORDER_SYMMETRIC",
                (int)border);
  return AFC_OK;
}

afc_status padding_border_check(afc_border border) {
  if (border == AFC_BORDER_ERROR)
    return fail(AFC_ERROR_ARGUMENT, "a pad or a filter reads past the ends, so it needs another "
                                    "border than AFC_BORDER_ERROR, or 'raise'");
  return border_check(border);
}

afc_status view_pad(view *v, const afc_dims *before, const afc_dims *after, afc_border border) {
  TRY(dims_check_count(before, "the widths before"));
  TRY(dims_check_count(after, "the widths after"));
  if (before->count != v->shape.count || after->count != v->shape.count)
    return fail(AFC_ERROR_SHAPE, "widths %s and %s need one entry for each axis of shape %s",
                DIMS_TEXT(before), DIMS_TEXT(after), DIMS_TEXT(&v->shape));
  for (int axis = 0; axis < v->shape.count; axis++) {
    if (before->at[axis] < 0 || after->at[axis] < 0)
      return fail(AFC_ERROR_SHAPE, "a width along axis %d is negative; afc_slice removes elements",
                  axis);
    if (before->at[axis] > MAX_ELEMENTS || after->at[axis] > MAX_ELEMENTS)
      return fail(AFC_ERROR_LIMIT, "a width along axis %d is past the limit of 2^56", axis);
    v->shape.at[axis] += before->at[axis] + after->at[axis];
    v->maps[axis].offset = -before->at[axis];
    v->maps[axis].border = border;
  }
  return AFC_OK;
}

static afc_status check_window_counts(const node *input, const afc_dims *window,
                                      const afc_dims *axes) {
  TRY(dims_check_count(window, "the window"));
  bool takes_all = axes->count == AFC_ALL_AXES.count;
  if (!takes_all)
    TRY(dims_check_count(axes, "the axes"));
  for (int i = 0; i < axes->count; i++)
    TRY(axis_resolve(axes->at[i], input->rank, &(int){0}));
  if (window->count != (takes_all ? input->rank : axes->count))
    return fail(AFC_ERROR_SHAPE, "the window %s needs one extent for each of the %d axes",
                DIMS_TEXT(window), takes_all ? input->rank : axes->count);
  return rank_check(input->rank + window->count);
}

node *node_sliding_window_view(graph *g, node *input, const afc_dims *window,
                               const afc_dims *axes) {
  REQUIRE(g, check_window_counts(input, window, axes), input);
  int rank = input->rank;
  for (int i = 0; i < window->count && input; i++) {
    int axis = axes->count == AFC_ALL_AXES.count ? i : (int)floor_mod(axes->at[i], rank);
    if (window->at[i] < 0 || window->at[i] > input->words[axis])
      return node_fail(g, input, AFC_ERROR_SHAPE,
                       "a window of %" PRId64 " does not fit axis %d, which has %" PRId64 " places",
                       window->at[i], axis, input->words[axis]);
    view v = view_identity(input);
    v.shape.at[axis] -= window->at[i] - 1;
    v.maps[axis].window = v.shape.count;
    v.shape.at[v.shape.count++] = window->at[i];
    input = node_view(g, input, &v);
  }
  return input;
}
