/* A correctly rounded quotient or root is a few steps from an estimate, unless an exponent is
 * extreme. The compiler branches on that for every element, and refines the inverse of a shared
 * divisor anew each time. These take the same steps, and branch once for many elements. */

#if ARCHITECTURE
#define ESTIMATE(instruction, constraint, x, exact) \
  asm(instruction " %0, %1;" : "=" constraint(x) : constraint(x))
#else /* The instructions take subnormal numbers for 0, and give none. */
template <class T> INLINE T flushed(T x) {
  return fabs(x) < (sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022) ? x * 0 : x;
}
#define ESTIMATE(instruction, constraint, x, exact) x = flushed(1 / exact(flushed(x)))
#endif

/* The steps are those that the compiler takes from sm_70 on. */
enum { HAS_STEPS = ARCHITECTURE == 0 || ARCHITECTURE >= 700 };

INLINE f32 inverse_of(f32 b) {
  f32 inverse = b;
  ESTIMATE("rcp.approx.ftz.f32", "f", inverse, );
  return fmaf(inverse, fmaf(inverse, -b, 1), inverse);
}

INLINE f64 inverse_of(f64 b) {
  f64 inverse = b;
  ESTIMATE("rcp.approx.ftz.f64", "d", inverse, );
  inverse = f64_of_bits(bits_of_f64(inverse) >> 32 << 32 | 1);
  const f64 error = fma(inverse, -b, 1.0);
  inverse = fma(inverse, fma(error, error, error), inverse);
  return fma(inverse, fma(inverse, -b, 1.0), inverse);
}

INLINE f32 fused(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
INLINE f64 fused(f64 a, f64 b, f64 c) { return fma(a, b, c); }

/* Right if the inverse and the quotient are normal, and a is large enough for an exact residual: in
 * f32 from 2^-101 on. An overflow, or an inverse that is not normal, leaves a NaN or a 0. With a
 * normal inverse, it is also right for a dividend of +0. */
template <class T> INLINE T quick_quotient(T a, T b) {
  const T inverse = inverse_of(b), estimate = a * inverse;
  return fused(inverse, fused(estimate, -b, a), estimate);
}

INLINE f32 quick_root(f32 x) {
  f32 inverse = x;
  ESTIMATE("rsqrt.approx.ftz.f32", "f", inverse, sqrtf);
  const f32 estimate = x * inverse;
  return fmaf(fmaf(-estimate, estimate, x), inverse * 0.5f, estimate);
}

/* Below ROOT_RANGE where the quick root is right. */
enum : u32 { LEAST_ROOTED = 27 << 23, ROOT_RANGE = (255 << 23) - LEAST_ROOTED };
INLINE u32 place_in_root_range(f32 x) { return bits_of_f32(x) - LEAST_ROOTED; }

template <class T> static __device__ __noinline__ T divide_slowly(T a, T b) { return a / b; }
static __device__ __noinline__ f32 sqrt_slowly(f32 x) { return sqrtf(x); }

/* ---- Arrays of lanes. The operands are tested first, so that results can take their registers. */

/* Whether the sizes are within a factor of `limit` of 1. A NaN stays one on either path. */
template <int N> INLINE bool all_within(const f32 (&x)[N], f32 limit) {
  f32 least = fabsf(x[0]), most = least;
  FOR_LANES (N) {
    least = fminf(least, fabsf(x[l]));
    most = fmaxf(most, fabsf(x[l]));
  }
  return least >= 1 / limit && most <= limit;
}

/* Grows with the size, but is largest for +0, which is a common dividend. */
INLINE u32 size_unless_zero(f32 x) { return (bits_of_f32(x) << 1 | bits_of_f32(x) >> 31) - 1; }

template <int N> INLINE void divide_f32_lanes(f32 (&out)[N], f32 (&a)[N], f32 (&b)[N], int) {
  u32 least = -1;
  f32 most = 0;
  FOR_LANES (N) {
    least = SMALLER(least, size_unless_zero(a[l]));
    most = fmaxf(most, fabsf(a[l]));
  }
  if (HAS_STEPS & (least >= size_unless_zero(0x1p-80f)) & (most <= 0x1p80f) &
      all_within(b, 0x1p40f))
    FOR_LANES (N)
      out[l] = quick_quotient(a[l], b[l]);
  else
    FOR_LANES (N)
      out[l] = divide_slowly(a[l], b[l]);
}

template <int N> INLINE void sqrt_f32_lanes(f32 (&out)[N], f32 (&x)[N], int) {
  u32 most = 0;
  FOR_LANES (N)
    most = LARGER(most, place_in_root_range(x[l]));
  if (HAS_STEPS && most < ROOT_RANGE)
    FOR_LANES (N)
      out[l] = quick_root(x[l]);
  else
    FOR_LANES (N)
      out[l] = sqrt_slowly(x[l]);
}

/* ---- Single values. A guess clears `is_right` if the slow function must replace it. ---- */

INLINE f32 guess_divide(f32 a, f32 b, bool &is_right) {
  const f32 result = quick_quotient(a, b);
  is_right = is_right & (fabsf(a) >= 0x1p-100f) & (fabsf(result) >= 0x1p-125f);
  return result;
}

/* A bound that depends on the divisor alone makes one test of those two. That leaves time for the
 * dividends 0 and NaN, whose estimates are right. */
INLINE f32 guess_divide_by_shared(f32 a, f32 b, bool &is_right) {
  const f32 least = fmaf(fabsf(inverse_of(b)), 0x1p-100f, 0x1p-125f);
  const bool has_size = fabsf(a) > 0;
  const f32 result = has_size ? quick_quotient(a, b) : a * inverse_of(b);
  is_right &= (!has_size | (fabsf(result) >= least)) & (least == least);
  return result;
}

/* The exponent and first digits of an f64, which compare as an f32. From 2^1017 on it is a NaN. */
INLINE f32 high_part(f64 x) { return fabsf(f32_of_bits(bits_of_f64(x) >> 32)); }

INLINE f64 guess_divide(f64 a, f64 b, bool &is_right) {
  const f64 result = quick_quotient(a, b);
  is_right &= (high_part(a) >= high_part(0x1p-968)) & (high_part(b) < F32_INFINITY) &
              (high_part(result) >= high_part(0x1p-1000));
  return result;
}

INLINE f32 guess_sqrt(f32 x, bool &is_right) {
  is_right &= place_in_root_range(x) < ROOT_RANGE;
  return quick_root(x);
}

/* ---- Integers ---- */

/* For up to 16 bits, an f32 holds a + 1/2 times 1 / b closely enough that it stays on its side of
 * every integer. Adding 1.5 * 2^23 rounds. */
INLINE i32 floor_quotient_16(i32 a, i32 b) {
  f32 inverse = f32_of_short(b);
  ESTIMATE("rcp.approx.ftz.f32", "f", inverse, );
  const f32 centred = fmaf(f32_of_short(a) + copysignf(0.5f, inverse), inverse, -0.5f);
  return bits_of_f32(centred + 0x1.8p23f) - bits_of_f32(0x1.8p23f);
}

#define FLOOR_QUOTIENT_32(T, a, b) \
  (sizeof(T) < 4 ? (T)floor_quotient_16(a, b) : FLOOR_QUOTIENT(T, a, b))
#define DEFINE_DIVISION_LANES(name, T, result)
