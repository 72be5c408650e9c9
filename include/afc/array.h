/* Arrays, their dtypes and shapes, and literals. An array is an immutable value (windows aside: see
 * afc_wrap) behind a checked handle, passed by value. */
#ifndef AFC_ARRAY_H
#define AFC_ARRAY_H

#include <afc/context.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct afc_array {
  uint64_t opaque[2];
} afc_array;

/* AFC_BOOL is a byte that holds 0 or 1. AFC_F16 is IEEE binary16. AFC_BF16 is the upper half of a
 * float; it promotes as f16 does, and the two together give f32. AFC_C64 and AFC_C128 are two f32
 * or two f64, laid out as C's _Complex. */
typedef enum afc_dtype {
  AFC_BOOL,
  AFC_I8,
  AFC_I16,
  AFC_I32,
  AFC_I64,
  AFC_U8,
  AFC_U16,
  AFC_U32,
  AFC_U64,
  AFC_F16,
  AFC_BF16,
  AFC_F32,
  AFC_F64,
  AFC_C64,
  AFC_C128,
} afc_dtype;

#define AFC_MAX_DIMS 16

/* A shape, or a list of axes or counts. AFC_DIMS writes one in place. */
typedef struct afc_dims {
  int count;
  int64_t at[AFC_MAX_DIMS];
} afc_dims;

/* AFC_OK for a usable array. Otherwise the failure's status, with its cause in afc_last_error.
 * It evaluates nothing. */
afc_status afc_check(afc_array a);

/* The array's shape. Its count is -1 for a failed array. */
afc_dims afc_shape(afc_array a);

/* The number of elements, or -1 for a failed array. */
int64_t afc_size(afc_array a);

/* The array's dtype. It has no meaning for a failed array. */
afc_dtype afc_dtype_of(afc_array a);

/* The array's context, or NULL for a failed array or a literal. */
afc_context *afc_context_of(afc_array a);

/* The bytes of one element, or 0 for a value that is no dtype. */
size_t afc_dtype_size(afc_dtype dtype);

/* The dtype's name, such as "f32". */
const char *afc_dtype_name(afc_dtype dtype);

/* A floating-point literal. Literals live in the handle itself, need no context and no release, and
 * take their type from the other operand as Python scalars do in NumPy 2. Elementwise operations
 * on literals alone give a literal, and afc_astype gives a scalar, which has a dtype of its own. */
afc_array afc_float(double value);

/* An integer literal. One that the other operand's dtype cannot hold gives AFC_ERROR_DTYPE where
 * NumPy raises: u8 + 300, but not u8 / 300 or u8 < 300. */
afc_array afc_int(int64_t value);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
