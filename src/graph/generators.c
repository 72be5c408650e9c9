/* Ranges repeat NumPy's arithmetic step for step, so that they have its bits. */
#include "graph/generators.h"

#include <inttypes.h>
#include <math.h>

#include "graph/elementwise.h"

node *node_positions(graph *g, afc_dims shape) {
  return node_new(g, NODE_POSITION, 0, AFC_I64, &shape, NO_INPUTS, NULL, 0);
}

/* `values`, but `value` at one position. */
static node *pin(graph *g, node *values, int64_t position, double value) {
  if (!values)
    return NULL;
  node *is_there =
      NODE_OP(g, equal, node_positions(g, node_shape(values)), node_integer(g, AFC_I64, position));
  return NODE_OP(g, where, is_there, node_real(g, values->dtype, value), values);
}

static afc_status count_steps(double start, double stop, double step, int64_t *count) {
  double steps = (stop - start) / step;
  if (step == 0 || isnan(steps))
    return fail(
        AFC_ERROR_ARGUMENT,
        "no range goes from %g to %g by a step of %g; the step may not be 0, nor any of them NaN",
        start, stop, step);
  if (steps > (double)MAX_ELEMENTS)
    return fail(AFC_ERROR_LIMIT, "%g elements are past the limit of 2^56", steps);
  bool underflowed = steps == 0 && start != stop && !signbit(steps);
  *count = underflowed ? 1 : steps > 0 ? (int64_t)ceil(steps) : 0;
  return AFC_OK;
}

/* Past this a double skips integers, and the arithmetic of NumPy's ranges would step unevenly. */
static const double exact_integers = 0x1p53;

static __int128 truncated(double x) { return (__int128)fmax(-0x1p100, fmin(x, 0x1p100)); }

static afc_status check_holds(afc_dtype dtype, __int128 value) {
  if (value < dtype_lowest(dtype) || value > dtype_highest(dtype))
    return fail(AFC_ERROR_DTYPE, "%g is out of range for %s, which holds %" PRId64 " to %" PRIu64,
                (double)value, afc_dtype_name(dtype), dtype_lowest(dtype), dtype_highest(dtype));
  return AFC_OK;
}

static node *steps_from(graph *g, __int128 first, __int128 delta, int64_t count, afc_dtype dtype) {
  node *index = node_cast(g, node_positions(g, AFC_DIMS(count)), dtype);
  node *offsets = NODE_OP(g, multiply, index, node_integer(g, dtype, (int64_t)delta));
  return NODE_OP(g, add, offsets, node_integer(g, dtype, (int64_t)first));
}

static node *integer_range(graph *g, __int128 first, __int128 step, int64_t count,
                           afc_dtype dtype) {
  REQUIRE(g, check_holds(dtype, count > 0 ? first : 0), NULL);
  REQUIRE(g, check_holds(dtype, count > 1 ? first + (count - 1) * step : 0), NULL);
  return steps_from(g, first, step, count, dtype);
}

node *node_arange_int(graph *g, int64_t start, int64_t stop, int64_t step, afc_dtype dtype) {
  if (step == 0)
    return node_fail(g, NULL, AFC_ERROR_ARGUMENT, "the step may not be 0");
  __int128 count = ((__int128)stop - start + step - (step > 0 ? 1 : -1)) / step;
  if (count > MAX_ELEMENTS)
    return node_fail(g, NULL, AFC_ERROR_LIMIT, "%g elements are past the limit of 2^56",
                     (double)count);
  return node_cast(g,
                   integer_range(g, start, step, count > 0 ? (int64_t)count : 0,
                                 is_integer(dtype) ? dtype : AFC_I64),
                   dtype);
}

/* As in NumPy, a step that is not whole becomes the distance between the first two elements. */
static node *truncated_range(graph *g, double start, double stop, double step, int64_t count,
                             afc_dtype dtype) {
  if (fmax(fabs(start), fabs(stop)) > exact_integers || (count > 1 && fabs(step) > exact_integers))
    return node_fail(g, NULL, AFC_ERROR_ARGUMENT,
                     "the range from %.17g to %.17g by %.17g passes 2^53, where a double may have "
                     "rounded its bounds; use afc_arange_int",
                     start, stop, step);
  if (start == trunc(start) && stop == trunc(stop) && step == trunc(step) && count > 1)
    return node_arange_int(g, (int64_t)start, (int64_t)stop, (int64_t)step, dtype);
  return integer_range(g, truncated(start), truncated(start + step) - truncated(start), count,
                       dtype);
}

node *node_arange(graph *g, double start, double stop, double step, afc_dtype dtype) {
  if (is_complex(dtype))
    return node_cast(g, node_arange(g, start, stop, step, part_dtype(dtype)), dtype);
  int64_t count;
  REQUIRE(g, count_steps(start, stop, step, &count), NULL);
  if (is_integer(dtype))
    return truncated_range(g, start, stop, step, count, dtype);
  if (dtype == AFC_BOOL && count > 2)
    return node_fail(g, NULL, AFC_ERROR_DTYPE, "a range of bool has at most 2 elements");
  if (dtype == AFC_BOOL)
    return node_cast(
        g, steps_from(g, start != 0, (start + step != 0) - (start != 0), count, AFC_I8), dtype);
  node *index = node_positions(g, AFC_DIMS(count));
  afc_dtype work = is_half(dtype) ? AFC_F32 : dtype;
  double first = round_to(dtype, start), second = round_to(dtype, start + step);
  double delta = round_to(work, second - first);
  node *offsets = NODE_OP(g, multiply, node_cast(g, index, work), node_real(g, work, delta));
  node *values = NODE_OP(g, add, offsets, node_real(g, work, first));
  /* The first two elements are given, even where the formula misses them. */
  if (!isfinite(delta) || (first == 0 && signbit(first)))
    values = pin(g, values, 0, first);
  if (round_to(work, first + delta) != second)
    values = pin(g, values, 1, second);
  return node_cast(g, values, dtype);
}

static bool is_large_integer(afc_dtype dtype, double x) {
  return is_integer(dtype) && fabs(x) >= exact_integers / 2 &&
         truncated(x) >= dtype_lowest(dtype) && truncated(x) <= dtype_highest(dtype);
}

node *node_linspace(graph *g, double first, double last, int64_t count, afc_dtype dtype) {
  if (is_large_integer(dtype, first) && is_large_integer(dtype, last) &&
      fabs(last - first) < exact_integers / 2)
    return NODE_OP(g, add, node_cast(g, node_linspace(g, 0, last - first, count, AFC_I64), dtype),
                   node_integer(g, dtype, (int64_t)truncated(first)));
  node *values = node_cast(g, node_positions(g, AFC_DIMS(count)), AFC_F64);
  double intervals = count > 1 ? (double)(count - 1) : 1, step = (last - first) / intervals;
  if (step == 0 && first != last) { /* the step underflowed */
    values = NODE_OP(g, divide, values, node_real(g, AFC_F64, intervals));
    step = last - first;
  }
  values = NODE_OP(g, multiply, values, node_real(g, AFC_F64, step));
  values = NODE_OP(g, add, values, node_real(g, AFC_F64, first));
  values = pin(g, values, count > 1 ? count - 1 : -1, last);
  return node_cast(g, is_integer(dtype) ? NODE_OP(g, floor, values) : values, dtype);
}

node *node_eye(graph *g, int64_t rows, int64_t columns, afc_dtype dtype) {
  int64_t size;
  REQUIRE(g, shape_size(&AFC_DIMS(rows, columns), &size), NULL);
  node *row = node_positions(g, AFC_DIMS(rows, 1)), *column = node_positions(g, AFC_DIMS(columns));
  return node_cast(g, NODE_OP(g, equal, row, column), dtype);
}

static node *random_key(graph *g, uint64_t seed) { return node_integer(g, AFC_U64, (int64_t)seed); }

/* One half of each position's Philox block. Halves with one node as their key share its work. */
static node *random_word(graph *g, op half, node *key, const afc_dims *shape) {
  node *counter = node_cast(g, node_positions(g, *shape), AFC_U64);
  return node_op(g, half, INPUTS(key, counter));
}

/* The top bits of such a word, as a fraction in [0, 1). */
static node *random_fraction(graph *g, node *word, afc_dtype dtype) {
  int bits = dtype_table[dtype].significand_bits;
  node *top = NODE_OP(g, bitwise_right_shift, word, node_integer(g, AFC_U64, 64 - bits));
  top = node_cast(g, top, bits < 32 ? AFC_I32 : AFC_I64); /* which convert fastest */
  return NODE_OP(g, multiply, node_cast(g, top, dtype), node_real(g, dtype, ldexp(1, -bits)));
}

static afc_status check_random_dtype(afc_dtype dtype) {
  if (!is_float(dtype))
    return fail(AFC_ERROR_DTYPE,
                "random numbers need a float dtype, not %s; afc_random_integers gives integers",
                afc_dtype_name(dtype));
  return AFC_OK;
}

node *node_random_uniform(graph *g, uint64_t seed, afc_dtype dtype, const afc_dims *shape) {
  REQUIRE(g, check_random_dtype(dtype), NULL);
  return random_fraction(g, random_word(g, OP_philox_high, random_key(g, seed), shape), dtype);
}

/* Box and Muller's transform: sqrt(-2 log(1 - u)) cos(2 pi v). */
node *node_random_normal(graph *g, uint64_t seed, afc_dtype dtype, const afc_dims *shape) {
  REQUIRE(g, check_random_dtype(dtype), NULL);
  afc_dtype work = is_half(dtype) ? AFC_F32 : dtype;
  node *key = random_key(g, seed);
  node *u = random_fraction(g, random_word(g, OP_philox_high, node_retain(key), shape), work);
  node *v = random_fraction(g, random_word(g, OP_philox_low, key, shape), work);
  node *logarithm = NODE_OP(g, log, NODE_OP(g, subtract, node_real(g, work, 1), u));
  node *radius = NODE_OP(g, sqrt, NODE_OP(g, multiply, node_real(g, work, -2), logarithm));
  node *angle = NODE_OP(g, multiply, node_real(g, work, 2 * M_PI), v);
  return node_cast(g, NODE_OP(g, multiply, radius, NODE_OP(g, cos, angle)), dtype);
}

/* The whole block is a fraction of 128 bits, so no width has a bias that could be measured. */
node *node_random_integers(graph *g, uint64_t seed, int64_t low, int64_t high, afc_dtype dtype,
                           const afc_dims *shape) {
  if (is_inexact(dtype))
    return node_fail(g, NULL, AFC_ERROR_DTYPE, "needs bool or an integer dtype, not %s",
                     afc_dtype_name(dtype));
  if (low >= high)
    return node_fail(g, NULL, AFC_ERROR_ARGUMENT,
                     "low is %" PRId64 ", but must be less than high, %" PRId64, low, high);
  if (!dtype_holds(dtype, low) || !dtype_holds(dtype, high - 1))
    return node_fail(g, NULL, AFC_ERROR_DTYPE,
                     "[%" PRId64 ", %" PRId64 ") is out of range for %s, which holds %" PRId64
                     " to %" PRIu64,
                     low, high, afc_dtype_name(dtype), dtype_lowest(dtype), dtype_highest(dtype));
  node *width = node_integer(g, AFC_U64, (int64_t)((uint64_t)high - (uint64_t)low));
  node *key = random_key(g, seed);
  node *upper = random_word(g, OP_philox_high, node_retain(key), shape);
  node *lower = random_word(g, OP_philox_low, key, shape);
  node *offset = NODE_OP(g, scale_fraction, upper, lower, width);
  return node_cast(g, NODE_OP(g, add, offset, node_integer(g, AFC_U64, low)), dtype);
}
