/* Padding, joining and replacing a slice are all one array laid over another. */
#include "graph/combine.h"

#include "core/error.h"
#include "core/integers.h"
#include "graph/elementwise.h"
#include "graph/views.h"

static node *overlay(graph *g, int op, node *base, node *patch, const placement *places) {
  if (!base || !patch)
    return node_refuse(g, g->status, INPUTS(base, patch));
  afc_dims shape = node_shape(base);
  if (patch->size == 0) {
    node_release(g, patch);
    return node_copy(g, base, base->dtype, &shape);
  }
  node *n = node_new(g, NODE_OVERLAY, op, base->dtype, &shape, INPUTS(base, patch), places,
                     base->rank * sizeof *places);
  if (n)
    n->is_slice = op == OVERLAY_UPDATE;
  return n;
}

node *node_with_slice(graph *g, node *input, size_t count, const afc_range *ranges, operand value) {
  view slice = view_identity(input);
  REQUIRE(g, view_slice(&slice, count, ranges), input);
  node *patch = node_assigned(g, value, input->dtype, &slice.shape);
  placement places[AFC_MAX_DIMS];
  afc_dims backwards = {0};
  for (int axis = 0; axis < input->rank; axis++) {
    const axis_map *map = &slice.maps[axis];
    int64_t last = map->offset + map->step * (slice.shape.at[axis] - 1);
    places[axis] = (placement){min64(map->offset, last), abs64(map->step)};
    if (map->step < 0)
      backwards.at[backwards.count++] = axis;
  }
  if (patch && backwards.count)
    patch = node_flip(g, patch, &backwards);
  return overlay(g, OVERLAY_UPDATE, input, patch, places);
}

node *node_pad(graph *g, node *input, const afc_dims *before, const afc_dims *after, operand fill) {
  view padded = view_identity(input);
  REQUIRE(g, view_pad(&padded, before, after, AFC_BORDER_CLAMP), input);
  placement places[AFC_MAX_DIMS];
  for (int axis = 0; axis < input->rank; axis++)
    places[axis] = (placement){before->at[axis], 1};
  return overlay(g, OVERLAY_JOIN, node_literal(g, fill, input->dtype, &padded.shape), input,
                 places);
}

static node *join_pair(graph *g, node *first, node *second, int axis) {
  if (!first || !second)
    return node_refuse(g, g->status, INPUTS(first, second));
  if (first->words[axis] == 0) {
    node_release(g, first);
    return second;
  }
  view extended = view_identity(first);
  extended.shape.at[axis] += second->words[axis];
  extended.maps[axis].border = AFC_BORDER_CLAMP;
  placement places[AFC_MAX_DIMS];
  for (int other = 0; other < first->rank; other++)
    places[other] = (placement){other == axis ? first->words[axis] : 0, 1};
  return overlay(g, OVERLAY_JOIN, node_view(g, first, &extended), second, places);
}

/* Joins owned nodes as a balanced tree, so that a cut through it stores small pieces. */
static node *join(graph *g, size_t count, node **pieces, int axis) {
  for (; count > 1; count = (count + 1) / 2)
    for (size_t i = 0; i < count; i += 2)
      pieces[i / 2] = i + 1 < count ? join_pair(g, pieces[i], pieces[i + 1], axis) : pieces[i];
  if (!pieces[0] || pieces[0]->references == 1)
    return pieces[0];
  afc_dims shape = node_shape(pieces[0]); /* one of the inputs, but the result is a new array */
  return node_copy(g, pieces[0], pieces[0]->dtype, &shape);
}

/* Checks that the shapes agree, except along `free_axis`, and promotes the dtypes. */
static afc_status check_joinable(size_t count, node **inputs, int free_axis, afc_dtype *dtype) {
  *dtype = AFC_BOOL;
  for (size_t i = 0; i < count; i++) {
    bool agrees = inputs[i]->rank == inputs[0]->rank;
    for (int axis = 0; agrees && axis < inputs[0]->rank; axis++)
      agrees = axis == free_axis || inputs[i]->words[axis] == inputs[0]->words[axis];
    if (!agrees)
      return fail(AFC_ERROR_SHAPE, "shape %s of array %zu does not match shape %s of array 0",
                  SHAPE_TEXT(inputs[i]), i, SHAPE_TEXT(inputs[0]));
    if (is_float(inputs[i]->dtype)) /* floats first, as in promote_operands */
      *dtype = promote_pair(*dtype, inputs[i]->dtype);
  }
  for (size_t i = 0; i < count; i++)
    *dtype = promote_pair(*dtype, inputs[i]->dtype);
  return AFC_OK;
}

node *node_concat(graph *g, size_t count, node **inputs, int axis) {
  afc_dtype dtype;
  REQUIRE(g, axis_resolve(axis, inputs[0]->rank, &axis), NULL);
  REQUIRE(g, check_joinable(count, inputs, axis, &dtype), NULL);
  for (size_t i = 0; i < count; i++)
    inputs[i] = node_cast(g, node_retain(inputs[i]), dtype);
  return join(g, count, inputs, axis);
}

node *node_stack(graph *g, size_t count, node **inputs, int axis) {
  afc_dtype dtype;
  REQUIRE(g, rank_check(inputs[0]->rank + 1), NULL);
  REQUIRE(g, axis_resolve(axis, inputs[0]->rank + 1, &axis), NULL);
  REQUIRE(g, check_joinable(count, inputs, NO_AXIS, &dtype), NULL);
  for (size_t i = 0; i < count; i++) {
    afc_dims shape = node_shape(inputs[i]);
    node *piece = node_copy(g, node_retain(inputs[i]), dtype, &shape); /* and so no window */
    inputs[i] = piece ? node_expand_dims(g, piece, axis) : NULL;
  }
  return join(g, count, inputs, axis);
}

/* Brings any integers into [0, extent). */
static node *apply_border(graph *g, node *indices, int64_t extent, afc_border border) {
  afc_dtype work = indices && indices->dtype == AFC_U64 ? AFC_U64 : AFC_I64;
  indices = node_cast(g, indices, work);
  if (border == AFC_BORDER_CLAMP) {
    indices = NODE_OP(g, maximum, indices, node_integer(g, work, 0));
    indices = NODE_OP(g, minimum, indices, node_integer(g, work, extent - 1));
  } else if (border == AFC_BORDER_WRAP) {
    indices = NODE_OP(g, remainder, indices, node_integer(g, work, extent));
  } else {
    node *period = node_integer(g, work, 2 * (extent - 1));
    indices = NODE_OP(g, remainder, indices, node_retain(period));
    indices = NODE_OP(g, minimum, indices, NODE_OP(g, subtract, period, node_retain(indices)));
  }
  return node_cast(g, indices, AFC_I64);
}

static afc_status shape_of_take(const node *input, const node *indices, int axis, afc_dims *shape) {
  if (is_float(indices->dtype))
    return fail(AFC_ERROR_DTYPE, "indices must be integers, not %s",
                afc_dtype_name(indices->dtype));
  TRY(rank_check(input->rank - 1 + indices->rank));
  shape->count = 0;
  for (int from = 0; from < input->rank; from++)
    for (int i = 0; i < (from == axis ? indices->rank : 1); i++)
      shape->at[shape->count++] = from == axis ? indices->words[i] : input->words[from];
  int64_t size;
  TRY(shape_size(shape, &size));
  if (size && !input->size)
    return fail(AFC_ERROR_SHAPE, "cannot take from axis %d, which is empty", axis);
  return AFC_OK;
}

node *node_take(graph *g, node *input, operand indices, int axis, afc_border border) {
  REQUIRE(g, axis_resolve(axis, input->rank, &axis), input);
  REQUIRE(g, border_check(border), input);
  node *positions = indices.kind == OPERAND_ARRAY
                        ? node_retain(indices.array)
                        : node_literal(g, indices, promote_operands(1, &indices), &AFC_NO_DIMS);
  if (!positions)
    return node_refuse(g, g->status, INPUTS(input));
  afc_dims shape;
  REQUIRE(g, shape_of_take(input, positions, axis, &shape), input, positions);
  positions = apply_border(g, positions, input->words[axis], border);
  int64_t parameter = axis;
  return node_new(g, NODE_TAKE, 0, input->dtype, &shape, INPUTS(input, positions), &parameter,
                  sizeof parameter);
}
