/* One element of a short sorted row, as ordinary ops: Batcher's odd-even merge sort, made of minima
 * and maxima. The kernel keeps only those that lead to the ranks that are read, and neighbouring
 * windows share what they have in common. */
#include "kernel/compose.h"
#include "kernel/index.h"

enum { F32_FRACTION_BITS = 23, F64_FRACTION_BITS = 52 };

static afc_dtype dtype_of(const kernel *k, int id) { return k->values[id].dtype; }
static int unary(kernel *k, op op, int a) { return compose_op(k, op, a, NO_VALUE, NO_VALUE); }
static int binary(kernel *k, op op, int a, int b) { return compose_op(k, op, a, b, NO_VALUE); }

static int with_number(kernel *k, op op, int a, int constant) {
  return binary(k, op, a, compose_whole_number(k, dtype_of(k, a), constant));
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
    merged.at[i] = (int16_t)binary(k, OP_minimum, first, second);
    merged.at[i + 1] = (int16_t)binary(k, OP_maximum, first, second);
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

/* ---- Floats, which go through the network as integers of the same order ----
 * A key is the size of the float, inverted if that is negative. Then all keys move down until that
 * of -infinity is the least, which takes the NaNs below it round to the top. A stable sort leaves
 * zeros in their order, so it adds a margin to each size, and numbers the zeros within that. */

enum { ZERO_MARGIN = MAX_UNROLLED_PIECES };

static int sign_mask(kernel *k, int key) {
  return with_number(k, OP_bitwise_right_shift, key, 8 * dtype_bytes(dtype_of(k, key)) - 1);
}

/* 2^power - less, which may be too wide for a number in the code. */
static int power_less(kernel *k, afc_dtype key, int power, int less) {
  return with_number(k, OP_subtract,
                     with_number(k, OP_bitwise_left_shift, compose_whole_number(k, key, 1), power),
                     less);
}

static int distance_down(kernel *k, afc_dtype key, int margin) {
  return power_less(k, key, key == AFC_I32 ? F32_FRACTION_BITS : F64_FRACTION_BITS, 1 + margin);
}

static int key_of(kernel *k, int real, int margin, int place) {
  afc_dtype dtype = dtype_of(k, real) == AFC_F32 ? AFC_I32 : AFC_I64;
  int bits = compose_cast(k, unary(k, OP_bits, real), dtype), sign = sign_mask(k, bits);
  int size = binary(k, OP_bitwise_and, bits, power_less(k, dtype, 8 * dtype_bytes(dtype) - 1, 1));
  int key = binary(k, OP_bitwise_xor, margin ? with_number(k, OP_add, size, margin) : size, sign);
  if (margin) /* a zero's key is odd if it is negative */
    key = compose_op(k, OP_where, with_number(k, OP_equal, size, 0),
                     with_number(k, OP_subtract, unary(k, OP_negative, sign), margin - 2 * place),
                     key);
  return binary(k, OP_subtract, key, distance_down(k, dtype, margin));
}

static int real_of(kernel *k, int key, int margin, afc_dtype real) {
  afc_dtype dtype = dtype_of(k, key);
  key = binary(k, OP_add, key, distance_down(k, dtype, margin));
  int sign = sign_mask(k, key), size = binary(k, OP_bitwise_xor, key, sign);
  if (margin) {
    sign = compose_op(k, OP_where, with_number(k, OP_less, size, margin), key, sign);
    size = with_number(k, OP_maximum, with_number(k, OP_subtract, size, margin), 0);
  }
  sign = with_number(k, OP_bitwise_left_shift, sign, 8 * dtype_bytes(dtype) - 1);
  int bits = compose_cast(k, binary(k, OP_bitwise_or, size, sign), unsigned_like(dtype));
  return compose_bits(k, bits, real);
}

int compose_ranked(kernel *k, int sort, bool has_cheap_extremes, int count, const int *elements,
                   int rank) {
  afc_dtype dtype = dtype_of(k, *elements), wide = is_half(dtype) ? AFC_F32 : dtype;
  bool descends = sort & SORT_DESCENDING;
  int margin = sort & SORT_FOR_QUANTILES ? 0 : ZERO_MARGIN;
  bool has_keys = is_float(dtype) && (margin || wide == AFC_F64 || !has_cheap_extremes);
  row keys = {.count = count};
  for (int i = 0; i < count; i++) {
    int element = compose_cast(k, elements[i], wide), place = descends ? count - 1 - i : i;
    keys.at[i] = (int16_t)(has_keys ? key_of(k, element, margin, place) : element);
  }
  row sorted = sort_row(k, keys, likely_side(count));
  int found = element_at(k, &sorted, descends ? index_affine(k, count - 1, -1, rank) : rank);
  return compose_cast(k, has_keys ? real_of(k, found, margin, wide) : found, dtype);
}
