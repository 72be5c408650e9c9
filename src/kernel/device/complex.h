/* Complex numbers as they are loaded, stored, multiplied up and scanned. All other work is on their
 * parts. */

#ifdef __cplusplus
#define PAIR_ALIGNMENT(T) __align__(2 * sizeof(T))
#else
#define PAIR_ALIGNMENT(T)
#endif

#define DEFINE_COMPLEX(C, T)                                                  \
  typedef struct PAIR_ALIGNMENT(T) C {                                        \
    T re, im;                                                                 \
  } C;                                                                        \
  INLINE C complex_##T(T re, T im) {                                          \
    C z = {re, im};                                                           \
    return z;                                                                 \
  }                                                                           \
  INLINE C times_##C(C a, C b) {                                              \
    return complex_##T(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re); \
  }
DEFINE_COMPLEX(c64, f32)
DEFINE_COMPLEX(c128, f64)
