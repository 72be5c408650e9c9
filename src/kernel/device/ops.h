/* The ops that are too long for the op table. A kernel defines those that it uses. */

#define SATURATE(T, F, x, low, high) \
  ((x) != (x) ? (T)0 : (x) <= (F)(low) ? (T)(low) : (x) >= (F)(high) ? (T)(high) : (T)(x))

/* A back end has its own way to divide integers of up to 32 bits. Dividing by 0 or -1 may trap. */
#define DEFINE_FLOOR_DIVIDE(name, T, W)                                                          \
  INLINE T name(T a, T b) {                                                                      \
    int is_special = b == 0 || ((T)-1 < 0 && b == (T)-1);                                        \
    T divisor = is_special ? 1 : b;                                                              \
    T whole = sizeof(T) == 8 ? FLOOR_QUOTIENT(T, a, divisor) : FLOOR_QUOTIENT_32(T, a, divisor); \
    return b == 0 ? 0 : is_special ? 0 - (W)a : whole;                                           \
  }
#define FLOOR_QUOTIENT(T, a, b) (T)(a / b - (a % b != 0 && (a < 0) != (b < 0)))

#define DEFINE_floor_divide_signed(T, W)      \
  DEFINE_FLOOR_DIVIDE(floor_divide_##T, T, W) \
  DEFINE_DIVISION_LANES(floor_divide_##T, T, whole)
#define DEFINE_floor_divide_unsigned DEFINE_floor_divide_signed
#define DEFINE_remainder_signed(T, W)                                                             \
  DEFINE_FLOOR_DIVIDE(whole_part_##T, T, W)                                                       \
  INLINE T remainder_##T(T a, T b) { return b == 0 ? 0 : (W)a - (W)whole_part_##T(a, b) * (W)b; } \
  DEFINE_DIVISION_LANES(remainder_##T, T, a[l] - whole * b[l])
#define DEFINE_remainder_unsigned DEFINE_remainder_signed

#define DEFINE_POWER(T, W, is_negative)              \
  INLINE T pow_##T(T base, T exponent) {             \
    if (is_negative && base != 1 && base != (T)-1)   \
      return 0;                                      \
    W result = 1, square = base;                     \
    for (W rest = exponent; rest != 0; rest >>= 1) { \
      result *= rest & 1 ? square : 1;               \
      square *= square;                              \
    }                                                \
    return result;                                   \
  }
#define DEFINE_pow_signed(T, W) DEFINE_POWER(T, W, exponent < 0)
#define DEFINE_pow_unsigned(T, W) DEFINE_POWER(T, W, 0)

/* x + error as an f32 whose last bit is set if it is inexact. Rounding that to a 16-bit float gives
 * what rounding the exact value would. */
INLINE f32 round_to_odd(f64 x, f64 error) {
  f32 nearest = (f32)x;
  f64 rest = x - nearest + error;
  u32 bits = bits_of_f32(nearest), is_inexact = rest > 0 || rest < 0;
  return f32_of_bits((bits - (is_inexact & ((rest < 0) ^ (bits >> 31)))) | is_inexact);
}

/* As ldexp, with no branch. */
INLINE f64 times_power_of_two(f64 x, int exponent) {
  exponent = LARGER(SMALLER(exponent, 3000), -3000);
  const int part = exponent * 341 >> 10; /* about a third */
  const f64 factor = f64_of_bits((u64)(1023 + part) << 52);
  return x * factor * factor * f64_of_bits((u64)(1023 + exponent - 2 * part) << 52);
}

/* The power of two that takes the size of a normal number into [1, 16), and a subnormal one above
 * 2^-52. It is finite and not 0 for every x, so zeros, infinities and NaNs stay what they are. */
INLINE f64 normalizer(f64 x) {
  return f64_of_bits((~bits_of_f64(x) & 0x7fcULL << 52) | 2ULL << 52);
}

/* Sums, differences and products of halves are exact enough in f32 to be rounded again. */
#define DEFINE_HALF(T)                                                                       \
  INLINE T add_##T(T a, T b) { return narrow_result_##T(widen_##T(a) + widen_##T(b)); }      \
  INLINE T subtract_##T(T a, T b) { return narrow_result_##T(widen_##T(a) - widen_##T(b)); } \
  INLINE T multiply_##T(T a, T b) { return narrow_result_##T(widen_##T(a) * widen_##T(b)); } \
  INLINE T nextafter_##T(T a, T b) {                                                         \
    f32 from = widen_##T(a), to = widen_##T(b);                                              \
    if (from != from || to != to || from == to)                                              \
      return from == to ? b : add_##T(a, b);                                                 \
    if (from == 0)                                                                           \
      return unpack_##T((pack_##T(b) & 0x8000) | 1);                                         \
    return unpack_##T(pack_##T(a) + ((from < to) == (from > 0) ? 1 : -1));                   \
  }                                                                                          \
  DEFINE_HALF_LANES(T)

/* Two words of the Philox4x32-10 block for this key and counter (Salmon et al., 2011). */
INLINE u64 philox(u64 key, u64 counter, int first_word) {
  u32 words[4] = {(u32)counter, (u32)(counter >> 32), 0, 0};
  u32 key_low = (u32)key, key_high = (u32)(key >> 32);
  UNROLL for (int round = 0; round < 10; round++) {
#ifdef __cplusplus
    /* A GPU's assembler joins these halves, but adds a needless step after a product of 64 bits. */
    const u32 even = words[0], odd = words[2];
    words[0] = multiply_high_32(odd, 0xcd9e8d57U) ^ words[1] ^ key_low;
    words[1] = (u32)((u64)odd * 0xcd9e8d57U);
    words[2] = multiply_high_32(even, 0xd2511f53U) ^ words[3] ^ key_high;
    words[3] = (u32)((u64)even * 0xd2511f53U);
#else
    /* GCC's vectorizer would multiply once for each half. */
    const u64 even = (u64)words[0] * 0xd2511f53, odd = (u64)words[2] * 0xcd9e8d57;
    words[0] = (u32)(odd >> 32) ^ words[1] ^ key_low;
    words[1] = (u32)odd;
    words[2] = (u32)(even >> 32) ^ words[3] ^ key_high;
    words[3] = (u32)even;
#endif
    key_low += 0x9e3779b9;
    key_high += 0xbb67ae85;
  }
  return (u64)words[first_word] << 32 | words[first_word + 1];
}
