/* Elements of CUDA's data types, for the stand-ins of its libraries. */
#ifndef AFC_TEST_STANDIN_NUMBERS_H
#define AFC_TEST_STANDIN_NUMBERS_H

#include "driver.h"

#include <complex.h>
#include <library_types.h>
#include <math.h>
#include <string.h>

static inline double rounded_to_bits(double x, int bits) {
  int exponent;
  double fraction = frexp(x, &exponent);
  return ldexp(nearbyint(ldexp(fraction, bits)), exponent - bits);
}

static inline double from_f16(unsigned bits) {
  unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 31
                    ? (fraction ? NAN : INFINITY)
                    : ldexp(exponent ? fraction + 1024 : 2 * fraction, (int)exponent - 25);
  return bits >> 15 ? -size : size;
}

static inline uint16_t to_f16(double x) {
  int exponent = fabs(x) < 0x1p-14 ? -14 : ilogb(x);
  double size = isnan(x)        ? 0x7e00
                : exponent > 15 ? 0x7c00
                                : (exponent + 14) * 1024 + nearbyint(ldexp(fabs(x), 10 - exponent));
  return (uint16_t)((signbit(x) ? 0x8000 : 0) + size);
}

static inline double complex read_number(const void *origin, cudaDataType type, int64_t place) {
  union {
    uint32_t bits;
    float value;
  } widened;
  switch (type) {
  case CUDA_R_16F: return from_f16(((const uint16_t *)origin)[place]);
  case CUDA_R_16BF:
    widened.bits = (uint32_t)((const uint16_t *)origin)[place] << 16;
    return widened.value;
  case CUDA_R_32F: return ((const float *)origin)[place];
  case CUDA_R_64F: return ((const double *)origin)[place];
  case CUDA_C_32F: return ((const float complex *)origin)[place];
  default: return ((const double complex *)origin)[place];
  }
}

static inline void write_number(void *origin, cudaDataType type, int64_t place, double complex x) {
  union {
    float value;
    uint32_t bits;
  } narrowed = {(float)rounded_to_bits(creal(x), 8)};
  switch (type) {
  case CUDA_R_16F: ((uint16_t *)origin)[place] = to_f16(creal(x)); break;
  case CUDA_R_16BF: ((uint16_t *)origin)[place] = (uint16_t)(narrowed.bits >> 16); break;
  case CUDA_R_32F: ((float *)origin)[place] = (float)creal(x); break;
  case CUDA_R_64F: ((double *)origin)[place] = creal(x); break;
  case CUDA_C_32F: ((float complex *)origin)[place] = (float complex)x; break;
  default: ((double complex *)origin)[place] = x;
  }
}

#endif
