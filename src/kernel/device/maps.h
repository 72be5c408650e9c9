/* What the text of an afc_map may use. It comes first in a source, ahead of the kernel's own names.
 * For CUDA it stands in a namespace, whose functions hide C++'s overloads, so the types are C's. */

// clang-format off
#define MATH_OF_ONE(X)                                                                        \
  X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(cbrt) X(ceil) X(cos) X(cosh) X(erf)    \
  X(erfc) X(exp) X(exp2) X(expm1) X(fabs) X(floor) X(log) X(log10) X(log1p) X(log2) X(rint)   \
  X(round) X(sin) X(sinh) X(sqrt) X(tan) X(tanh) X(tgamma) X(trunc)
#define MATH_OF_TWO(X) X(atan2) X(copysign) X(fdim) X(fmax) X(fmin) X(fmod) X(hypot) X(nextafter) X(pow)
// clang-format on

#ifdef __cplusplus
#ifdef __CUDACC__
#pragma nv_diag_error 940         /* a missing return */
#pragma nv_diag_suppress 177, 550 /* names that are not used */
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#endif
#define MAP static __device__ __forceinline__
#define OWN(name) own::name
#define DECLARE_OF_ONE(name) \
  MAP double name(double x) { return ::name(x); }
#define DECLARE_OF_TWO(name) \
  MAP double name(double x, double y) { return ::name(x, y); }
namespace own {
MAP double fma(double x, double y, double z) { return ::fma(x, y, z); }
MAP int abs(int x) { return x < 0 ? -x : x; }
#else
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
#pragma GCC diagnostic error "-Wint-conversion"
#pragma GCC diagnostic error "-Wreturn-type"
#ifdef ALONE /* then nothing calls them, and they must still be checked */
#define MAP
#else
#define MAP static inline __attribute__((always_inline))
#endif
#define OWN(name) name
#define DECLARE_OF_ONE(name) \
  double name(double);       \
  float name##f(float);
#define DECLARE_OF_TWO(name)   \
  double name(double, double); \
  float name##f(float, float);
double fma(double, double, double);
float fmaf(float, float, float);
int abs(int);
long long llabs(long long);
#if __STDC_VERSION__ < 202311L
typedef _Bool bool;
enum { false, true };
#endif
#endif

MATH_OF_ONE(DECLARE_OF_ONE)
MATH_OF_TWO(DECLARE_OF_TWO)

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long uint64_t;

#ifndef INFINITY
#define INFINITY __builtin_huge_valf()
#define NAN __builtin_nanf("")
#endif
#define M_PI 3.14159265358979323846
MAP bool is_not_a_number(double x) { return x != x; }
MAP bool is_infinite(double x) { return fabs(x) == INFINITY; }
MAP bool is_finite_number(double x) { return fabs(x) < INFINITY; }
#define isnan(x) is_not_a_number(x)
#define isinf(x) is_infinite(x)
#define isfinite(x) is_finite_number(x)
HOLE(functions);
#undef isnan
#undef isinf
#undef isfinite
#ifdef __cplusplus
}
#endif
#ifdef __CUDACC__
#pragma nv_diag_default 940
#endif
