/* The entry points that only record an operation on arrays. Each turns its handles into nodes, and
 * leaves the work to a builder in graph/ or ops/. */
#include "api/entry.h"
#include "api/folding.h"
#include "core/integers.h"
#include "graph/along_axes.h"
#include "graph/combine.h"
#include "graph/elementwise.h"
#include "graph/indexing.h"
#include "graph/parts.h"
#include "graph/products.h"
#include "graph/reductions.h"
#include "graph/views.h"
#include "ops/composed.h"
#include "ops/matrices.h"

static bool has_only_numbers(const entry *c) { return c->status == AFC_OK && !c->context; }

/* Of three operands, this names the two that do not broadcast. */
static bool are_ready(entry *c, int count, const operand *operands) {
  afc_dims shape;
  return entry_is_ready(c) &&
         (count < 3 || entry_check(c, broadcast_operands(count, operands, &shape)));
}

static afc_array apply(const char *function, op op, int count, const afc_array *arrays) {
  BEGIN_ENTRY(function);
  operand operands[MAX_INPUTS];
  entry_operands(&c, (size_t)count, arrays, operands);
  if (has_only_numbers(&c))
    return fold_op(op, count, arrays);
  return entry_result(&c, are_ready(&c, count, operands)
                              ? node_apply(graph_of(c.context), op, count, operands)
                              : NULL);
}

#define DEFINE_UNARY(name, ...) \
  afc_array afc_##name(afc_array a) { return apply(__func__, OP_##name, 1, &a); }
#define DEFINE_BINARY(name, ...)                                     \
  afc_array afc_##name(afc_array a, afc_array b) {                   \
    return apply(__func__, OP_##name, 2, (const afc_array[]){a, b}); \
  }
UNARY_OPS(DEFINE_UNARY)
BINARY_OPS(DEFINE_BINARY)

afc_array afc_fma(afc_array a, afc_array b, afc_array c) {
  return apply(__func__, OP_fma, 3, (const afc_array[]){a, b, c});
}

static afc_array apply_to_all(const char *function, node *(*build)(graph *, const operand *),
                              afc_array (*fold)(const afc_array *), size_t count,
                              const afc_array *arrays) {
  BEGIN_ENTRY(function);
  operand operands[MAX_INPUTS];
  entry_operands(&c, count, arrays, operands);
  if (has_only_numbers(&c))
    return fold(arrays);
  return entry_result(&c, are_ready(&c, (int)count, operands) ? build(graph_of(c.context), operands)
                                                              : NULL);
}

afc_array afc_where(afc_array condition, afc_array a, afc_array b) {
  return apply_to_all(__func__, node_where, fold_where, AFC_ARRAYS(condition, a, b));
}

afc_array afc_clip(afc_array a, afc_array low, afc_array high) {
  return apply_to_all(__func__, node_clip, fold_clip, AFC_ARRAYS(a, low, high));
}

#define FOLD_OR_RECORD(a, fold, build)  \
  if (holds_number(a)) {                \
    USE_DEFAULT_FLOAT_MODE();           \
    return error_enter(__func__), fold; \
  }                                     \
  RECORD(a, build)

static node *astype(graph *g, node *input, afc_dtype dtype) {
  REQUIRE(g, dtype_check(dtype), input);
  return node_copy_as(g, input, dtype);
}

afc_array afc_astype(afc_array a, afc_dtype dtype) {
  FOLD_OR_RECORD(a, fold_cast(a, dtype), astype(g, input, dtype));
}

afc_array afc_bitcast(afc_array a, afc_dtype dtype) { RECORD(a, node_bitcast(g, input, dtype)); }

/* ---- Complex numbers ---- */

afc_array afc_complex(afc_array real, afc_array imag) {
  return apply_to_all(__func__, node_complex, fold_complex, AFC_ARRAYS(real, imag));
}

afc_array afc_real(afc_array a) { FOLD_OR_RECORD(a, fold_real(a), node_real_part(g, input)); }
afc_array afc_imag(afc_array a) { FOLD_OR_RECORD(a, fold_imag(a), node_imaginary_part(g, input)); }
afc_array afc_conj(afc_array a) { FOLD_OR_RECORD(a, fold_conj(a), node_conjugate(g, input)); }
afc_array afc_angle(afc_array a) { FOLD_OR_RECORD(a, fold_angle(a), node_angle(g, input)); }

/* ---- Views ---- */

afc_array afc_broadcast_to(afc_array a, afc_dims shape) {
  RECORD(a, node_broadcast_to(g, input, &shape));
}
afc_array afc_tile(afc_array a, afc_dims repetitions) {
  RECORD(a, node_tile(g, input, &repetitions));
}
afc_array afc_repeat(afc_array a, int64_t repeats, int axis) {
  RECORD(a, node_repeat(g, input, repeats, axis));
}
afc_array afc_reshape(afc_array a, afc_dims shape) { RECORD(a, node_reshape(g, input, &shape)); }
afc_array afc_expand_dims(afc_array a, int axis) { RECORD(a, node_expand_dims(g, input, axis)); }
afc_array afc_squeeze(afc_array a, afc_dims axes) { RECORD(a, node_squeeze(g, input, &axes)); }
afc_array afc_permute_dims(afc_array a, afc_dims axes) {
  RECORD(a, node_permute_dims(g, input, &axes));
}
afc_array afc_matrix_transpose(afc_array a) { RECORD(a, node_matrix_transpose(g, input)); }
afc_array afc_moveaxis(afc_array a, int source, int destination) {
  RECORD(a, node_moveaxis(g, input, source, destination));
}
afc_array afc_diagonal(afc_array a, int64_t offset) { RECORD(a, node_diagonal(g, input, offset)); }
afc_array afc_tril(afc_array a, int64_t offset) {
  RECORD(a, node_triangle(g, input, LOWER_TRIANGLE, offset));
}
afc_array afc_triu(afc_array a, int64_t offset) {
  RECORD(a, node_triangle(g, input, UPPER_TRIANGLE, offset));
}
afc_array afc_flip(afc_array a, afc_dims axes) { RECORD(a, node_flip(g, input, &axes)); }
afc_array afc_roll(afc_array a, int64_t shift, int axis) {
  RECORD(a, node_roll(g, input, shift, axis));
}

afc_array afc_slice(afc_array a, size_t count, const afc_range *ranges) {
  RECORD(a, node_slice(g, input, count, ranges));
}

afc_array afc_index(afc_array a, int64_t position, int axis) {
  RECORD(a, node_index(g, input, position, axis));
}

afc_array afc_with_slice(afc_array a, size_t count, const afc_range *ranges, afc_array value) {
  BEGIN_RECORDING(a);
  operand patch = entry_operand(&c, value);
  RECORDED(node_with_slice(g, input, count, ranges, patch));
}

afc_array afc_pad(afc_array a, afc_dims before, afc_dims after, afc_array literal) {
  BEGIN_RECORDING(a);
  operand fill = entry_literal(&c, literal);
  RECORDED(node_pad(g, input, &before, &after, fill));
}

afc_array afc_pad_border(afc_array a, afc_dims before, afc_dims after, afc_border border) {
  RECORD(a, node_pad_border(g, input, &before, &after, border));
}

afc_array afc_sliding_window_view(afc_array a, afc_dims window, afc_dims axes) {
  RECORD(a, node_sliding_window_view(g, input, &window, &axes));
}

afc_array afc_take(afc_array a, afc_array indices, int axis, afc_border border) {
  BEGIN_RECORDING(a);
  operand positions = entry_operand(&c, indices);
  RECORDED(node_take(g, input, positions, TAKE_SLICES, axis, border));
}

afc_array afc_take_along_axis(afc_array a, afc_array indices, int axis, afc_border border) {
  BEGIN_RECORDING(a);
  operand positions = entry_operand(&c, indices);
  RECORDED(node_take(g, input, positions, TAKE_ALONG_AXIS, axis, border));
}

afc_array afc_concat(size_t count, const afc_array *arrays, int axis) {
  BEGIN_ENTRY(__func__);
  node **inputs = entry_arrays(&c, count, arrays);
  return entry_result(&c, inputs ? node_concat(graph_of(c.context), count, inputs, axis) : NULL);
}

afc_array afc_stack(size_t count, const afc_array *arrays, int axis) {
  BEGIN_ENTRY(__func__);
  node **inputs = entry_arrays(&c, count, arrays);
  return entry_result(&c, inputs ? node_stack(graph_of(c.context), count, inputs, axis) : NULL);
}

/* ---- Filters ---- */

afc_array afc_correlate(afc_array a, afc_array weights, afc_border border) {
  BEGIN_RECORDING(a);
  node *taps = entry_array(&c, weights);
  RECORDED(node_filter(g, input, taps, border, false));
}

afc_array afc_convolve(afc_array a, afc_array weights, afc_border border) {
  BEGIN_RECORDING(a);
  node *taps = entry_array(&c, weights);
  RECORDED(node_filter(g, input, taps, border, true));
}

afc_array afc_diff(afc_array a, int order, int axis) {
  RECORD(a, node_diff(g, input, order, axis));
}

/* ---- Reductions ---- */

#define DEFINE_REDUCTION(name, build, reduction)                    \
  afc_array afc_##name(afc_array a, afc_dims axes, bool keepdims) { \
    RECORD(a, build(g, input, reduction, &axes, keepdims));         \
  }
DEFINE_REDUCTION(sum, node_reduce, REDUCE_sum)
DEFINE_REDUCTION(prod, node_reduce, REDUCE_prod)
DEFINE_REDUCTION(min, node_reduce, REDUCE_min)
DEFINE_REDUCTION(max, node_reduce, REDUCE_max)
DEFINE_REDUCTION(argmin, node_reduce, REDUCE_argmin)
DEFINE_REDUCTION(argmax, node_reduce, REDUCE_argmax)
DEFINE_REDUCTION(all, node_truth, REDUCE_min)
DEFINE_REDUCTION(any, node_truth, REDUCE_max)

afc_array afc_mean(afc_array a, afc_dims axes, bool keepdims) {
  RECORD(a, node_mean(g, input, &axes, keepdims));
}

afc_array afc_var(afc_array a, afc_dims axes, bool keepdims, double correction) {
  RECORD(a, node_variance(g, input, &axes, keepdims, correction, false));
}

afc_array afc_std(afc_array a, afc_dims axes, bool keepdims, double correction) {
  RECORD(a, node_variance(g, input, &axes, keepdims, correction, true));
}

afc_array afc_softmax(afc_array a, int axis) { RECORD(a, node_softmax(g, input, axis)); }

afc_array afc_logsumexp(afc_array a, afc_dims axes, bool keepdims) {
  RECORD(a, node_logsumexp(g, input, &axes, keepdims));
}

/* ---- Scans ---- */

afc_array afc_cumulative_sum(afc_array a, int axis, bool include_initial) {
  RECORD(a, node_cumulative(g, input, SCAN_sum, axis, include_initial));
}

afc_array afc_cumulative_prod(afc_array a, int axis, bool include_initial) {
  RECORD(a, node_cumulative(g, input, SCAN_prod, axis, include_initial));
}

afc_array afc_cumulative_min(afc_array a, int axis) {
  RECORD(a, node_cumulative(g, input, SCAN_min, axis, false));
}

afc_array afc_cumulative_max(afc_array a, int axis) {
  RECORD(a, node_cumulative(g, input, SCAN_max, axis, false));
}

afc_array afc_linear_recurrence(afc_array a, afc_array b, int axis) {
  BEGIN_ENTRY(__func__);
  operand operands[2];
  entry_operands(&c, AFC_ARRAYS(a, b), operands);
  return entry_result(
      &c, entry_is_ready(&c) ? node_linear_recurrence(graph_of(c.context), operands, axis) : NULL);
}

/* ---- Scatters and counts ---- */

afc_array afc_put(afc_array a, afc_array indices, afc_array values, int axis, afc_border border,
                  afc_combine combine) {
  BEGIN_RECORDING(a);
  operand positions = entry_operand(&c, indices), patch = entry_operand(&c, values);
  RECORDED(node_put(g, input, positions, patch, axis, border, combine));
}

afc_array afc_bincount(afc_array a, int64_t length) { RECORD(a, node_bincount(g, input, length)); }

afc_array afc_histogram(afc_array a, int64_t bins, double low, double high) {
  RECORD(a, node_histogram(g, input, bins, low, high));
}

afc_array afc_count_nonzero(afc_array a, afc_dims axes, bool keepdims) {
  RECORD(a, node_count_nonzero(g, input, &axes, keepdims));
}

/* ---- Sorts, and what needs an order ---- */

afc_array afc_sort(afc_array a, int axis, bool descending) {
  RECORD(a, node_sort(g, input, axis, descending ? SORT_DESCENDING : 0));
}

afc_array afc_argsort(afc_array a, int axis, bool descending) {
  RECORD(a, node_sort(g, input, axis, SORT_POSITIONS | (descending ? SORT_DESCENDING : 0)));
}

afc_selection afc_top_k(afc_array a, int64_t k, int axis, bool descending) {
  BEGIN_RECORDING(a);
  node *values = NULL, *indices = NULL;
  if (entry_is_ready(&c))
    indices = node_top_k(graph_of(c.context), node_retain(input), k, axis, descending);
  if (indices)
    values = node_gather_along(graph_of(c.context), node_retain(input), node_retain(indices),
                               (int)floor_mod(axis, input->rank));
  afc_selection first;
  entry_results(&c, 2, (node *[]){values, indices}, (afc_array *[]){&first.values, &first.indices});
  return first;
}

afc_array afc_quantile(afc_array a, afc_array q, afc_dims axes, bool keepdims) {
  BEGIN_RECORDING(a);
  operand fractions = entry_operand(&c, q);
  RECORDED(node_quantile(g, input, fractions, &axes, keepdims, false));
}

afc_array afc_median(afc_array a, afc_dims axes, bool keepdims) {
  RECORD(a, node_quantile(g, input, (operand){OPERAND_REAL, .real = 0.5}, &axes, keepdims, true));
}

afc_array afc_searchsorted(afc_array sorted, afc_array values, bool right) {
  BEGIN_RECORDING(sorted);
  operand sought = entry_operand(&c, values);
  RECORDED(node_searchsorted(g, input, sought, right));
}

/* ---- Products and transforms ---- */

afc_array afc_matmul(afc_array a, afc_array b) {
  BEGIN_ENTRY(__func__);
  node *left = entry_array(&c, a), *right = entry_array(&c, b);
  return entry_result(&c, left && right ? node_matmul(graph_of(c.context), left, right) : NULL);
}

afc_array afc_einsum(const char *subscripts, size_t count, const afc_array *arrays) {
  BEGIN_ENTRY(__func__);
  node **inputs = entry_arrays(&c, count, arrays);
  return entry_result(&c,
                      inputs ? node_einsum(graph_of(c.context), subscripts, count, inputs) : NULL);
}

afc_array afc_fft(afc_array a, afc_dims axes) {
  RECORD(a, node_transform(g, input, FORWARD, &axes, 0));
}

afc_array afc_ifft(afc_array a, afc_dims axes) {
  RECORD(a, node_transform(g, input, BACKWARD, &axes, 0));
}

afc_array afc_rfft(afc_array a, afc_dims axes) {
  RECORD(a, node_transform(g, input, FROM_REAL, &axes, 0));
}

afc_array afc_irfft(afc_array a, afc_dims axes, int64_t length) {
  RECORD(a, node_transform(g, input, TO_REAL, &axes, length));
}

afc_array afc_fftshift(afc_array a, afc_dims axes) {
  RECORD(a, node_centre(g, input, &axes, false));
}

afc_array afc_ifftshift(afc_array a, afc_dims axes) {
  RECORD(a, node_centre(g, input, &axes, true));
}
