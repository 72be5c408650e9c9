/* The element types, and single values of them on the host. */
#ifndef AFC_CORE_DTYPE_H
#define AFC_CORE_DTYPE_H

#include <afc/afc.h>

enum { DTYPE_COUNT = AFC_F64 + 1 };

/* In the order of NumPy's same_kind rule: a cast may stay in its kind or move down this list. */
typedef enum dtype_kind { KIND_BOOL, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT } dtype_kind;

static inline dtype_kind kind_of(afc_dtype dtype) {
  return dtype >= AFC_F16  ? KIND_FLOAT
         : dtype >= AFC_U8 ? KIND_UNSIGNED
         : dtype >= AFC_I8 ? KIND_SIGNED
                           : KIND_BOOL;
}

static inline int dtype_bytes(afc_dtype dtype) {
  static const uint8_t bytes[DTYPE_COUNT] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return bytes[dtype];
}

static inline bool is_float(afc_dtype dtype) { return kind_of(dtype) == KIND_FLOAT; }
static inline bool is_half(afc_dtype dtype) { return dtype == AFC_F16 || dtype == AFC_BF16; }
static inline bool is_integer(afc_dtype dtype) { return dtype != AFC_BOOL && !is_float(dtype); }

afc_status dtype_check(afc_dtype dtype);

/* The range of bool or an integer type. */
int64_t dtype_lowest(afc_dtype dtype);
uint64_t dtype_highest(afc_dtype dtype);
bool dtype_holds(afc_dtype dtype, int64_t value);

/* A value's bits lie in the low end of a word. Conversions round and saturate as afc_astype does,
 * and an integer is cut to the width of an integer type. */
uint64_t bits_from_double(afc_dtype dtype, double value);
uint64_t bits_from_integer(afc_dtype dtype, int64_t value);
double bits_to_double(afc_dtype dtype, uint64_t bits);

#endif
