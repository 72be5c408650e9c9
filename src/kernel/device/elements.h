/* Sorts and scatters move elements as their bits, of type bits_t. The generator gives the dtype as
 * constants, and BITS_OF for an element in a variable. */
#define ALL_BITS ((bits_t)-1)
#define SIGN_BIT ((bits_t)((bits_t)1 << (ELEMENT_BITS - 1)))
#define INFINITY_BITS ((bits_t)((bits_t)~SIGN_BIT >> FRACTION_BITS << FRACTION_BITS))

INLINE bits_t magnitude_of(bits_t x) { return x & (bits_t)~SIGN_BIT; }
INLINE int is_nan(bits_t x) { return IS_FLOAT && magnitude_of(x) > INFINITY_BITS; }

/* ---- The one order. Both zeros have one key, and so have all NaNs. ---- */

INLINE bits_t order_key(bits_t x, int descending) {
  const bits_t size = magnitude_of(x);
  const bits_t key = !IS_FLOAT   ? x ^ (IS_SIGNED ? SIGN_BIT : 0)
                     : is_nan(x) ? ALL_BITS
                     : x == size ? INFINITY_BITS + size
                                 : INFINITY_BITS - size;
  return descending ? ~key : key;
}

INLINE bits_t element_of_key(bits_t key, int descending) {
  key = descending ? ~key : key;
  return !IS_FLOAT              ? key ^ (IS_SIGNED ? SIGN_BIT : 0)
         : key == ALL_BITS      ? INFINITY_BITS | (bits_t)1 << FRACTION_BITS >> 1
         : key >= INFINITY_BITS ? key - INFINITY_BITS
                                : (INFINITY_BITS - key) | SIGN_BIT;
}

/* ---- Minima and maxima. The larger rank wins, and only NaNs tie, so the order of the values
 * cannot show. Rank 0 beats nothing. ---- */

INLINE bits_t rank_flips(int is_negative, int seeks_least) {
  const bits_t flips = IS_FLOAT && is_negative ? ALL_BITS : IS_FLOAT || IS_SIGNED ? SIGN_BIT : 0;
  return seeks_least ? ~flips : flips;
}

INLINE bits_t extreme_rank(bits_t x, int seeks_least) {
  return is_nan(x) ? ALL_BITS : x ^ rank_flips(x >= SIGN_BIT, seeks_least);
}

INLINE bits_t extreme_with(bits_t old, bits_t rank, int seeks_least) {
  return rank > extreme_rank(old, seeks_least)
             ? rank ^ rank_flips((rank < SIGN_BIT) != seeks_least, seeks_least)
             : old;
}

/* ---- Floats ---- */

#if ELEMENT_BITS == 64
#define real_of f64_of_bits
#define bits_of_real bits_of_f64
#elif ELEMENT_BITS == 32
#define real_of(x) ((f64)f32_of_bits(x))
#define bits_of_real(x) bits_of_f32((f32)(x))
#elif FRACTION_BITS == 10
#define real_of(x) ((f64)decode_f16(x))
#define bits_of_real(x) encode_f16(round_f16(round_to_odd(x, 0)))
#else
#define real_of(x) ((f64)decode_bf16(x))
#define bits_of_real(x) encode_bf16(round_bf16(round_to_odd(x, 0)))
#endif
