/* What the kernels of attention share on the CPU. */

#if IS_F64
DEFINE_MATH1(exponential, f64, exp, AS_EXPONENTIAL)
typedef vector_f64 vector;
#else
DEFINE_EXP_F32(exponential, f32, expf, AS_EXPONENTIAL)
typedef vector_f32 vector;
#endif
enum { LANES = VECTOR_BYTES / sizeof(real) };
enum { LEAD = 16 }; /* keys and values are prefetched so many rows ahead */

/* A weight near the subnormal numbers adds nothing, and would make the products slow. */
INLINE real exponent_of(real score, real shift) {
  return score - shift < (IS_F64 ? -660 : -70) ? HIDDEN : score - shift;
}

INLINE void widen_row(real *restrict to, const KEY *from, i64 stride, i64 width) {
  i64 done = 0;
#if defined(WIDEN) && !IS_F64 && !IS_BF16
  for (; sizeof(KEY) == 2 && stride == 1 && done + LANES <= width; done += LANES)
    *(vector *)(to + done) = widen_f16_at((const f16 *)from + done);
#endif
  if (stride == 1) {
    FOR_LANES (width - done)
      to[done + l] = widen(from[done + l]);
  } else {
    ROLLED for (i64 l = 0; l < width; l++) to[l] = widen(from[l * stride]);
  }
}
