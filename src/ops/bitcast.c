/* afc_bitcast. An array becomes unsigned integers, shifts split or join those, and they become the
 * new dtype. The lowest byte comes first, as it does in memory. */
#include "graph/elementwise.h"
#include "graph/generators.h"
#include "graph/parts.h"
#include "graph/views.h"
#include "ops/composed.h"

/* Between an unsigned integer and a real dtype of its size, either way. */
static node *same_bits(graph *g, node *input, afc_dtype dtype) {
  if (!input || !(is_float(input->dtype) || is_float(dtype)))
    return node_cast(g, input, dtype);
  afc_dims shape = node_shape(input);
  return node_new(g, NODE_OP, OP_bits, dtype, &shape, INPUTS(input), NULL, 0);
}

/* Each `step`th element along the last axis. It borrows the input. */
static node *every_few(graph *g, node *input, int64_t first, int64_t step) {
  afc_range ranges[AFC_MAX_DIMS];
  for (int axis = 0; axis < input->rank; axis++)
    ranges[axis] = (afc_range){axis == input->rank - 1 ? first : 0, AFC_OMIT,
                               axis == input->rank - 1 ? step : 1};
  return node_slice(g, node_retain(input), (size_t)input->rank, ranges);
}

/* The multiples of `step` from 0, `count` of them, again and again for each of `length` groups. */
static node *places_in_groups(graph *g, int64_t count, int64_t step, afc_dtype dtype,
                              int64_t length) {
  node *places = node_arange_int(g, 0, count * step, step, dtype);
  return places ? node_tile(g, places, &AFC_DIMS(length)) : NULL;
}

static node *repeated(graph *g, node *input, int64_t count) {
  return input ? node_repeat(g, input, count, -1) : NULL;
}

static node *split(graph *g, node *whole, afc_dtype piece) {
  int bytes = dtype_bytes(piece), count = dtype_bytes(whole->dtype) / bytes;
  node *shifts =
      places_in_groups(g, count, 8L * bytes, whole->dtype, whole->words[whole->rank - 1]);
  return node_cast(g, NODE_OP(g, bitwise_right_shift, repeated(g, whole, count), shifts), piece);
}

static node *join(graph *g, node *pieces, afc_dtype dtype) {
  int bytes = dtype_bytes(pieces->dtype), count = dtype_bytes(dtype) / bytes;
  node *whole = node_cast(g, every_few(g, pieces, 0, count), dtype);
  for (int i = 1; i < count && whole; i++)
    whole =
        NODE_OP(g, bitwise_or, whole,
                NODE_OP(g, bitwise_left_shift, node_cast(g, every_few(g, pieces, i, count), dtype),
                        node_integer(g, dtype, 8L * bytes * i)));
  node_release(g, pieces);
  return whole;
}

static node *interleave_parts(graph *g, node *z) {
  node *is_imaginary = places_in_groups(g, 2, 1, AFC_U8, z->words[z->rank - 1]);
  node *twice = repeated(g, z, 2);
  if (!twice)
    return node_refuse(g, g->status, INPUTS(is_imaginary));
  node *imaginary = node_imaginary_part(g, node_retain(twice));
  return NODE_OP(g, where, node_cast(g, is_imaginary, AFC_BOOL), imaginary,
                 node_real_part(g, twice));
}

static node *pair_up(graph *g, node *parts) {
  node *real = every_few(g, parts, 0, 2), *imaginary = every_few(g, parts, 1, 2);
  node_release(g, parts);
  return NODE_OP(g, complex, real, imaginary);
}

/* Of an array that has an axis, or to a real dtype of its own size. */
static node *reinterpret(graph *g, node *n, afc_dtype dtype) {
  afc_dtype part = part_dtype(dtype), bits = unsigned_like(part);
  n = is_complex(n->dtype) ? interleave_parts(g, n) : n;
  n = n ? same_bits(g, n, unsigned_like(n->dtype)) : NULL;
  if (n && n->dtype != bits)
    n = dtype_bytes(n->dtype) > dtype_bytes(bits) ? split(g, n, bits) : join(g, n, bits);
  n = same_bits(g, n, part);
  return n && is_complex(dtype) ? pair_up(g, n) : n;
}

static afc_status shape_as(const node *input, afc_dtype dtype, afc_dims *shape) {
  TRY(dtype_check(dtype));
  int from = dtype_bytes(input->dtype), to = dtype_bytes(dtype);
  *shape = node_shape(input);
  if (from == to)
    return AFC_OK;
  if (!shape->count)
    return fail(AFC_ERROR_SHAPE, "%s and %s differ in size, so the array needs an axis",
                afc_dtype_name(input->dtype), afc_dtype_name(dtype));
  int64_t *last = &shape->at[shape->count - 1];
  if (from < to && *last % (to / from))
    return fail(AFC_ERROR_SHAPE,
                "each %s takes %d of %s, which does not divide the last extent of %s",
                afc_dtype_name(dtype), to / from, afc_dtype_name(input->dtype), SHAPE_TEXT(input));
  *last = from < to ? *last / (to / from) : *last * (from / to);
  return AFC_OK;
}

node *node_bitcast(graph *g, node *input, afc_dtype dtype) {
  afc_dims shape;
  REQUIRE(g, shape_as(input, dtype, &shape), input);
  if (dtype == input->dtype)
    return node_copy_as(g, input, dtype);
  if (!input->size)
    return node_constant_for(g, input, dtype, 0, &shape);
  if (input->rank || !(is_complex(input->dtype) || is_complex(dtype)))
    return reinterpret(g, input, dtype);
  node *row = node_expand_dims(g, input, 0); /* for the two parts of a complex number */
  row = row ? reinterpret(g, row, dtype) : NULL;
  return row ? node_reshape(g, row, &shape) : NULL;
}
