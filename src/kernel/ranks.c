/* One element of a short sorted row, as ordinary ops: Batcher's odd-even merge sort, made of minima
 * and maxima. The kernel keeps only those that lead to the ranks that are read, and neighbouring
 * windows share what they have in common. */
#include "kernel/compose.h"
#include "kernel/index.h"

enum { F32_FRACTION_BITS = 23, F64_FRACTION_BITS = 52 };

static afc_dtype dtype_of(const kernel *k, int id) { return k->values[id].dtype; }
static int unary(kernel *k, op op, int a) { return compose_op(k, op, a, NO_VALUE, NO_VALUE); }
static int binary(kernel *k, op op, int a, int b) { return compose_op(k, op, a, b, NO_VALUE); }

static int number(kernel *k, afc_dtype dtype, int constant) {
  return kernel_add(k, value_of_kind(VALUE_NUMBER, dtype, constant), NULL);
}

static int with_number(kernel *k, op op, int a, int constant) {
  return binary(k, op, a, number(k, dtype_of(k, a), constant));
}

/* ---- The network ---- */

typedef struct row {
  int count;
  int16_t at[MAX_UNROLLED_PIECES];
} row;

static row part_of(const row *r, int start, int end, int step) {
  row part = {0};
  for (int i = start; i < end; i += step)
    part.at[part.count++] = r->at[i];
  return part;
}

static row merge(kernel *k, row a, row b) {
  if (!a.count || !b.count)
    return a.count ? a : b;
  bool is_pair = a.count + b.count == 2;
  row even = is_pair ? a : merge(k, part_of(&a, 0, a.count, 2), part_of(&b, 0, b.count, 2));
  row odd = is_pair ? b : merge(k, part_of(&a, 1, a.count, 2), part_of(&b, 1, b.count, 2));
  row merged = {0};
  for (int i = 0; i < even.count; i++) {
    merged.at[merged.count++] = even.at[i];
    if (i < odd.count)
      merged.at[merged.count++] = odd.at[i];
  }
  for (int i = !is_pair; i + 1 < merged.count; i += 2) {
    int first = merged.at[i], second = merged.at[i + 1];
    merged.at[i] = binary(k, OP_minimum, first, second);
    merged.at[i + 1] = binary(k, OP_maximum, first, second);
  }
  return merged;
}

/* Divides the row between runs of `unit` elements, while it has several. */
static row sort_row(kernel *k, row r, int unit) {
  if (r.count == 1)
    return r;
  unit = r.count > unit ? unit : 1;
  int half = r.count / unit / 2 * unit;
  row first = sort_row(k, part_of(&r, 0, half, 1), unit);
  return merge(k, first, sort_row(k, part_of(&r, half, r.count, 1), unit));
}

/* The side of a window that is about square. The windows above and below it have the same rows. */
static int likely_side(int count) {
  int side = 1;
  for (int divisor = 2; divisor * divisor <= count; divisor++)
    side = count % divisor ? side : divisor;
  return side;
}

/* A rank that is not a constant chooses, as a join does among its pieces. */
static int element_at(kernel *k, const row *r, int rank) {
  int low = (int)k->values[rank].low, high = (int)k->values[rank].high, chosen = NO_VALUE;
  for (int i = low < 0 ? 0 : low; i <= high && i < r->count; i++) {
    int differs = compose_position(k, index_affine(k, -i, 1, rank), AFC_BOOL);
    chosen = chosen == NO_VALUE ? r->at[i] : compose_op(k, OP_where, differs, chosen, r->at[i]);
  }
  return chosen == NO_VALUE ? r->at[0] : chosen;
}

/* ---- Floats, which go through the network as integers of the same order ---- */

/* Reverses the order of the negative ones. */
static int mirror(kernel *k, int bits) {
  afc_dtype dtype = dtype_of(k, bits);
  int signs = with_number(k, OP_bitwise_right_shift, bits, 8 * dtype_bytes(dtype) - 1);
  int flips =
      with_number(k, OP_bitwise_right_shift, compose_cast(k, signs, unsigned_like(dtype)), 1);
  return binary(k, OP_bitwise_xor, bits, compose_cast(k, flips, dtype));
}

/* How many NaNs have the sign bit. Subtracting that takes them from the bottom round to the top. */
static int negative_nans(kernel *k, afc_dtype key) {
  int bits = key == AFC_I32 ? F32_FRACTION_BITS : F64_FRACTION_BITS;
  return with_number(k, OP_subtract, with_number(k, OP_bitwise_left_shift, number(k, key, 1), bits),
                     1);
}

static int key_of(kernel *k, int real) {
  afc_dtype key = dtype_of(k, real) == AFC_F32 ? AFC_I32 : AFC_I64;
  int bits = compose_cast(k, unary(k, OP_bits, real), key);
  return binary(k, OP_subtract, mirror(k, bits), negative_nans(k, key));
}

static int real_of(kernel *k, int key, afc_dtype dtype) {
  int bits = mirror(k, binary(k, OP_add, key, negative_nans(k, dtype_of(k, key))));
  return compose_bits(k, compose_cast(k, bits, unsigned_like(dtype)), dtype);
}

/* Keys put -0 before 0, but a stable sort leaves zeros in their order. So if `found` is a zero,
 * this counts its way to the one that has the rank. */
static int stable_zero(kernel *k, const row *reals, int found, int rank, bool descends) {
  int left = compose_cast(k, compose_position(k, rank, AFC_I64), AFC_I32), zero = found;
  for (int i = 0; i < reals->count; i++) {
    int is_ahead = descends
                       ? unary(k, OP_logical_not, with_number(k, OP_less_equal, reals->at[i], 0))
                       : with_number(k, OP_less, reals->at[i], 0);
    left = binary(k, OP_subtract, left, compose_cast(k, is_ahead, AFC_I32));
  }
  for (int i = 0; i < reals->count; i++) {
    int is_zero = with_number(k, OP_equal, reals->at[i], 0);
    int counts = binary(k, OP_logical_and, is_zero, with_number(k, OP_equal, left, 0));
    zero = compose_op(k, OP_where, counts, reals->at[i], zero);
    left = binary(k, OP_subtract, left, compose_cast(k, is_zero, AFC_I32));
  }
  return zero;
}

int compose_ranked(kernel *k, int sort, int count, const int *elements, int rank) {
  afc_dtype dtype = dtype_of(k, *elements), wide = is_half(dtype) ? AFC_F32 : dtype;
  bool descends = sort & SORT_DESCENDING;
  row given = {.count = count}, keys = {.count = count};
  for (int i = 0; i < count; i++) {
    given.at[i] = compose_cast(k, elements[i], wide);
    keys.at[i] = is_float(dtype) ? key_of(k, given.at[i]) : given.at[i];
  }
  row sorted = sort_row(k, keys, likely_side(count));
  int found = element_at(k, &sorted, descends ? index_affine(k, count - 1, -1, rank) : rank);
  if (!is_float(dtype))
    return found;
  found = real_of(k, found, wide);
  return compose_cast(
      k, sort & SORT_UNSTABLE ? found : stable_zero(k, &given, found, rank, descends), dtype);
}
