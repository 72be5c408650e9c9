#include "graph/attention.h"

#include <inttypes.h>
#include <math.h>

#include "core/integers.h"
#include "graph/checks.h"
#include "graph/elementwise.h"
#include "graph/views.h"

static afc_status refuse_shapes(const attention_request *r, const char *why) {
  return fail(AFC_ERROR_SHAPE, "q, k and v have shapes %s, %s and %s, but %s", SHAPE_TEXT(r->q),
              SHAPE_TEXT(r->k), SHAPE_TEXT(r->v), why);
}

/* The shape of the scores, which lacks the heads only if all three arrays do. */
static afc_status find_scores(const attention_request *r, afc_dims *scores) {
  const node *const all[] = {r->q, r->k, r->v};
  if (r->q->rank < 2 || r->k->rank < 2 || r->v->rank < 2)
    return refuse_shapes(r, "each needs a length and a width as its last two axes");
  if (extent_along(r->q, WIDTH_AXIS) != extent_along(r->k, WIDTH_AXIS))
    return refuse_shapes(r, "q and k need the same width, in the last axis");
  if (extent_along(r->k, LENGTH_AXIS) != extent_along(r->v, LENGTH_AXIS))
    return refuse_shapes(r, "k and v need the same length, in the axis before the last");
  int64_t heads = extent_along(r->q, HEAD_AXIS), of_k = extent_along(r->k, HEAD_AXIS);
  int64_t of_v = extent_along(r->v, HEAD_AXIS), shared = of_k == 1 ? of_v : of_k;
  if (of_v != 1 && of_v != shared)
    return refuse_shapes(r, "k and v need as many heads as each other");
  if (shared ? heads % shared : heads)
    return fail(AFC_ERROR_SHAPE,
                "q, k and v have shapes %s, %s and %s, but the %" PRId64
                " heads of k and v do not divide the %" PRId64 " of q",
                SHAPE_TEXT(r->q), SHAPE_TEXT(r->k), SHAPE_TEXT(r->v), shared, heads);
  *scores = AFC_NO_DIMS;
  for (int i = 0; i < COUNT_OF(all); i++)
    if (shape_broadcast(scores, (int)max64(all[i]->rank + HEAD_AXIS, 0), all[i]->words) != AFC_OK)
      return refuse_shapes(r, "the axes before the heads do not broadcast");
  if (r->q->rank > 2 || r->k->rank > 2 || r->v->rank > 2)
    scores->at[scores->count++] = heads;
  scores->at[scores->count++] = extent_along(r->q, LENGTH_AXIS);
  scores->at[scores->count++] = extent_along(r->k, LENGTH_AXIS);
  return AFC_OK;
}

static afc_status check_mask(const node *mask, const afc_dims *scores) {
  if (mask->dtype != AFC_BOOL && !is_float(mask->dtype))
    return fail(AFC_ERROR_DTYPE,
                "the mask is %s, but must be bools that say what is seen, or floats to add",
                afc_dtype_name(mask->dtype));
  if (mask->rank > scores->count || !shape_fits_into(mask->rank, mask->words, scores))
    return fail(AFC_ERROR_SHAPE,
                "the mask has shape %s, which does not broadcast to the scores' %s",
                SHAPE_TEXT(mask), DIMS_TEXT(scores));
  return AFC_OK;
}

static afc_status check_count(operand count, int64_t length) {
  if (has_node(count) ? !is_integer(count.array->dtype) : count.kind != OPERAND_INTEGER)
    return fail(AFC_ERROR_DTYPE, "keys must be an integer, not %s",
                has_node(count) ? afc_dtype_name(count.array->dtype) : "a float");
  if (has_node(count) && count.array->rank)
    return fail(AFC_ERROR_SHAPE,
                "keys has shape %s, but must have no axes; a mask can give each row its own length",
                SHAPE_TEXT(count.array));
  if (has_node(count) || (count.integer >= 0 && count.integer <= length))
    return AFC_OK;
  return check_report(
      &(check_failure){.bounds = {CHECK_KEYS, AFC_I64, 0, length + 1}, .value = count.integer});
}

static afc_status check_request(const attention_request *r, afc_dims *scores) {
  if (is_complex(r->q->dtype) || is_complex(r->k->dtype) || is_complex(r->v->dtype))
    return fail(AFC_ERROR_DTYPE, "q, k and v are %s, %s and %s, but must be real",
                afc_dtype_name(r->q->dtype), afc_dtype_name(r->k->dtype),
                afc_dtype_name(r->v->dtype));
  if (!isfinite(r->settings.scale))
    return fail(AFC_ERROR_ARGUMENT, "the scale is %g, but must be finite", r->settings.scale);
  TRY(find_scores(r, scores));
  TRY(r->settings.has_mask ? check_mask(r->mask, scores) : AFC_OK);
  return r->settings.has_count ? check_count(r->count, extent_along(r->k, LENGTH_AXIS)) : AFC_OK;
}

/* Borrows the array, and gives it in this dtype with only the first `length` rows. No width counts
 * as a width of one zero, which gives the same scores. */
static node *prepared(graph *g, node *n, afc_dtype dtype, int64_t length) {
  afc_dims shape = node_shape(n);
  shape.at[n->rank + LENGTH_AXIS] = length;
  shape.at[n->rank + WIDTH_AXIS] = 1;
  if (!extent_along(n, WIDTH_AXIS))
    return node_constant(g, dtype, 0, &shape);
  node_retain(n);
  if (length < extent_along(n, LENGTH_AXIS))
    n = node_part(g, n, n->rank + LENGTH_AXIS, 0, length);
  return node_cast(g, n, dtype);
}

static node *checked_count(graph *g, node *count, int64_t length) {
  count = node_cast(g, node_retain(count), count->dtype == AFC_U64 ? AFC_U64 : AFC_I64);
  return node_cast(g, node_check(g, CHECK_KEYS, count, 0, length + 1), AFC_I64);
}

node *node_attention(graph *g, attention_request r) {
  afc_dims shape;
  REQUIRE(g, check_request(&r, &shape), NULL);
  shape.at[shape.count - 1] = extent_along(r.v, WIDTH_AXIS);
  afc_dtype of_keys = promote_pair(r.k->dtype, r.v->dtype);
  afc_dtype dtype = promote_pair(r.q->dtype, of_keys);
  dtype = is_float(dtype) ? dtype : AFC_F64;
  of_keys = is_float(of_keys) ? of_keys : dtype;

  attention_settings *s = &r.settings;
  bool has_literal_count = s->has_count && !has_node(r.count);
  int64_t keys = has_literal_count ? r.count.integer : extent_along(r.k, LENGTH_AXIS);
  s->has_count &= !has_literal_count;
  s->is_causal &= extent_along(r.q, LENGTH_AXIS) > 1;
  if (s->scale == 0)
    s->scale = 1 / sqrt((double)max64(extent_along(r.q, WIDTH_AXIS), 1));
  if (!keys) {
    node *zeros = node_constant(g, dtype, 0, &shape);
    return s->has_count ? node_after(g, checked_count(g, r.count.array, 0), zeros) : zeros;
  }

  node *inputs[5] = {prepared(g, r.q, dtype, extent_along(r.q, LENGTH_AXIS)),
                     prepared(g, r.k, of_keys, keys), prepared(g, r.v, of_keys, keys)};
  int count = 3;
  if (s->has_mask)
    inputs[count++] = extent_along(r.mask, WIDTH_AXIS) > keys
                          ? node_part(g, node_retain(r.mask), r.mask->rank - 1, 0, keys)
                          : node_retain(r.mask);
  if (s->has_count)
    inputs[count++] = checked_count(g, r.count.array, keys);
  return node_new_many(g, NODE_ATTENTION, dtype, &shape, count, inputs, s, sizeof *s);
}
