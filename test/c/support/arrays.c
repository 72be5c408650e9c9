/* Moves numbers into and out of arrays. Every conversion is done here on the host, so that it costs
 * no kernel and does not depend on the code under test. */
#include "test.h"

// clang-format off
#define PLAIN_DTYPES(X)                                                                            \
  X(AFC_BOOL, uint8_t) X(AFC_I8, int8_t) X(AFC_I16, int16_t) X(AFC_I32, int32_t)                   \
  X(AFC_I64, int64_t) X(AFC_U8, uint8_t) X(AFC_U16, uint16_t) X(AFC_U32, uint32_t)                 \
  X(AFC_U64, uint64_t) X(AFC_F32, float) X(AFC_F64, double)
// clang-format on

typedef union single {
  float value;
  uint32_t bits;
} single;

/* A finite f16 has the bits of a float 2^112 times smaller, less its last 13. */
static uint16_t half_bits(afc_dtype dtype, float value) {
  uint32_t bits = (single){dtype == AFC_F16 ? value * 0x1p-112F : value}.bits;
  return dtype == AFC_F16 ? (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff) : bits >> 16;
}

static float half_value(afc_dtype dtype, uint32_t bits) {
  if (dtype == AFC_BF16)
    return (single){.bits = bits << 16}.value;
  uint32_t not_finite = (bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
  return (single){.bits = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13 | not_finite}.value *
         0x1p112F;
}

static void store(afc_dtype dtype, void *data, size_t i, long double value) {
  switch (dtype) {
#define STORE(name, type) \
  case name: ((type *)data)[i] = (type)value; break;
    PLAIN_DTYPES(STORE)
  default: ((uint16_t *)data)[i] = half_bits(dtype, (float)value);
  }
}

static long double load(afc_dtype dtype, const void *data, size_t i) {
  switch (dtype) {
#define LOAD(name, type) \
  case name: return ((const type *)data)[i];
    PLAIN_DTYPES(LOAD)
  default: return half_value(dtype, ((const uint16_t *)data)[i]);
  }
}

afc_array array_of(afc_dtype dtype, size_t count, const long double *values) {
  void *data = temporary(count * afc_dtype_size(dtype));
  for (size_t i = 0; i < count; i++)
    store(dtype, data, i, values[i]);
  return afc_from_host(context, data, dtype, AFC_DIMS((int64_t)count));
}

double sample(int seed, int64_t position) {
  uint64_t mixed = ((uint64_t)position + 1000003 * (uint64_t)seed) * 0x9e3779b97f4a7c15;
  return (double)((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 57);
}

afc_array samples(afc_dtype dtype, int seed, afc_dims shape) {
  size_t count = 1;
  for (int axis = 0; axis < shape.count; axis++)
    count *= shape.at[axis];
  void *data = temporary(count * afc_dtype_size(dtype));
  for (size_t i = 0; i < count; i++)
    store(dtype, data, i, sample(seed, (int64_t)i));
  return afc_from_host(context, data, dtype, shape);
}

afc_array count_to(int64_t stop, afc_dtype dtype) {
  return afc_arange(context, 0, (double)stop, 1, dtype);
}

afc_array evaluated(afc_array a) {
  assert_ok(afc_eval(a));
  return a;
}

int64_t bytes_of(afc_array a) { return afc_size(a) * (int64_t)afc_dtype_size(afc_dtype_of(a)); }

const long double *values_of(afc_array a) {
  assert_ok(a);
  afc_dtype dtype = afc_dtype_of(a);
  size_t count = afc_size(a);
  void *data = temporary(bytes_of(a));
  assert_ok(afc_to_host(a, data, bytes_of(a)));
  long double *values = temporary(count * sizeof *values);
  for (size_t i = 0; i < count; i++)
    values[i] = load(dtype, data, i);
  return values;
}
