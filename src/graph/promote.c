#include "graph/promote.h"

#include <inttypes.h>
#include <string.h>

#include "kernel/complex_ops.h"

static afc_dtype float_holding(afc_dtype dtype) {
  if (is_float(dtype))
    return dtype;
  return dtype_bytes(dtype) == 1 ? AFC_F16 : dtype_bytes(dtype) == 2 ? AFC_F32 : AFC_F64;
}

static afc_dtype signed_holding(afc_dtype unsigned_dtype) {
  return unsigned_dtype == AFC_U64 ? AFC_F64 : (afc_dtype)(unsigned_dtype - AFC_U8 + AFC_I16);
}

afc_dtype promote_pair(afc_dtype a, afc_dtype b) {
  afc_dtype lower = kind_of(a) <= kind_of(b) ? a : b, higher = lower == a ? b : a;
  if (lower == higher || lower == AFC_BOOL)
    return higher;
  if (is_complex(higher))
    return op_result(OP_complex, promote_pair(part_dtype(lower), part_dtype(higher)));
  if (is_half(lower) && is_half(higher))
    return AFC_F32;
  if (kind_of(lower) != kind_of(higher))
    lower = is_float(higher) ? float_holding(lower) : signed_holding(lower);
  return lower == AFC_F64 || dtype_bytes(lower) > dtype_bytes(higher) ? lower : higher;
}

/* The widest float among the arrays, or bool. Starting from it makes promotion independent of the
 * operands' order: i8, u8 and f16 give f16, although i8 and u8 alone give i16. */
static afc_dtype promote_floats(int count, const operand *operands) {
  afc_dtype dtype = AFC_BOOL;
  for (int i = 0; i < count; i++)
    if (operands[i].kind == OPERAND_ARRAY && is_inexact(operands[i].array->dtype))
      dtype = promote_pair(dtype, operands[i].array->dtype);
  return dtype;
}

static afc_dtype promote_arrays(afc_dtype dtype, int count, const operand *operands) {
  for (int i = 0; i < count; i++)
    if (operands[i].kind == OPERAND_ARRAY)
      dtype = promote_pair(dtype, operands[i].array->dtype);
  return dtype;
}

static afc_dtype promote_literals(afc_dtype dtype, int count, const operand *operands) {
  for (int i = 0; i < count; i++) {
    afc_dtype own = operands[i].kind == OPERAND_WEAK      ? operands[i].array->dtype
                    : operands[i].kind == OPERAND_REAL    ? AFC_F64
                    : operands[i].kind == OPERAND_INTEGER ? AFC_I64
                                                          : AFC_BOOL;
    if (own == AFC_C128)
      dtype = is_inexact(dtype) ? complex_holding(dtype) : AFC_C128;
    else if (own == AFC_F64 ? !is_inexact(dtype) : dtype == AFC_BOOL)
      dtype = own;
  }
  return dtype;
}

/* The usual case: the one float dtype of all the arrays. Otherwise bool. */
static afc_dtype only_float(int count, const operand *operands) {
  afc_dtype dtype = AFC_BOOL;
  for (int i = 0; i < count; i++) {
    if (operands[i].kind == OPERAND_WEAK)
      return AFC_BOOL;
    if (operands[i].kind != OPERAND_ARRAY)
      continue;
    if (dtype == AFC_BOOL ? !is_float(operands[i].array->dtype) : dtype != operands[i].array->dtype)
      return AFC_BOOL;
    dtype = operands[i].array->dtype;
  }
  return dtype;
}

afc_dtype promote_operands(int count, const operand *operands) {
  afc_dtype only = only_float(count, operands);
  if (only != AFC_BOOL)
    return only;
  afc_dtype arrays = promote_arrays(promote_floats(count, operands), count, operands);
  return promote_literals(arrays, count, operands);
}

static afc_dtype promote_to_float(afc_dtype common, int count, const operand *operands) {
  if (is_inexact(common))
    return common;
  bool is_literal_type = promote_arrays(AFC_BOOL, count, operands) != common;
  return is_literal_type ? AFC_F64 : promote_arrays(AFC_F16, count, operands);
}

typedef struct phrase {
  char chars[96];
} phrase;

/* Names the first operand of this kind or a higher one, or else the dtypes of them all. */
static phrase first_of_kind(int count, const operand *operands, dtype_kind kind) {
  phrase p = {""};
  for (int i = 0; i < count; i++) {
    afc_dtype dtype = promote_operands(1, &operands[i]);
    size_t used = kind_of(dtype) >= kind ? 0 : strlen(p.chars);
    snprintf(p.chars + used, sizeof p.chars - used, "%soperand %d is %s%s", used ? " and " : "",
             i + 1, operands[i].kind == OPERAND_ARRAY ? "" : "a literal ", afc_dtype_name(dtype));
    if (kind_of(dtype) >= kind)
      break;
  }
  return p;
}

afc_status promote_for_op(op op, int count, const operand *operands, afc_dtype *dtype) {
  afc_dtype common = promote_operands(count, operands);
  type_rule rule = op_table[op].rule;
  if ((rule == RULE_BITS || rule == RULE_SHIFT) && is_inexact(common))
    return fail(AFC_ERROR_DTYPE, "needs integers or bool, but the operands promote to %s: %s",
                afc_dtype_name(common), first_of_kind(count, operands, KIND_FLOAT).chars);
  if (is_complex(common) && rule != RULE_LOGICAL && !has_complex_form(op))
    return fail(
        AFC_ERROR_DTYPE,
        "needs real numbers, but the operands promote to %s: %s; use afc_real, afc_imag or afc_abs",
        afc_dtype_name(common), first_of_kind(count, operands, KIND_COMPLEX).chars);
  if (rule == RULE_NO_BOOL && common == AFC_BOOL)
    return fail(AFC_ERROR_DTYPE, "is not defined for bool; use a logical op, or afc_astype");
  switch (rule) {
  case RULE_NUMBER:
  case RULE_SHIFT: *dtype = common == AFC_BOOL ? AFC_I8 : common; break;
  case RULE_ROUND: *dtype = common == AFC_BOOL ? AFC_F16 : common; break;
  case RULE_FLOAT: *dtype = promote_to_float(common, count, operands); break;
  case RULE_DIVIDE: *dtype = is_inexact(common) ? common : AFC_F64; break;
  case RULE_LOGICAL: *dtype = AFC_BOOL; break;
  default: *dtype = common;
  }
  return AFC_OK;
}

afc_status check_keeps_parts(afc_dtype from, afc_dtype to) {
  if (is_complex(from) && !is_complex(to) && to != AFC_BOOL)
    return fail(AFC_ERROR_DTYPE,
                "%s would lose its imaginary part as %s; use afc_real, afc_imag or afc_abs",
                afc_dtype_name(from), afc_dtype_name(to));
  return AFC_OK;
}

afc_status check_literal_fits(operand x, afc_dtype dtype) {
  if (is_out_of_range(x, dtype))
    return fail(AFC_ERROR_DTYPE,
                "the literal %" PRId64 " is out of range for %s, which holds %" PRId64
                " to %" PRIu64,
                x.integer, afc_dtype_name(dtype), dtype_lowest(dtype), dtype_highest(dtype));
  return AFC_OK;
}

void widen_bounds(operand *low, operand *high, afc_dtype dtype) {
  if (is_out_of_range(*low, dtype) && low->integer < 0)
    low->integer = dtype_lowest(dtype);
  if (is_out_of_range(*high, dtype) && high->integer > 0)
    high->integer = (int64_t)dtype_highest(dtype);
}

afc_status promote_parts(const operand parts[2], afc_dtype *dtype) {
  afc_dtype common = promote_operands(2, parts);
  if (is_complex(common))
    return fail(AFC_ERROR_DTYPE, "the parts must be real, not %s; %s", afc_dtype_name(common),
                first_of_kind(2, parts, KIND_COMPLEX).chars);
  *dtype = complex_holding(common);
  return AFC_OK;
}

afc_status check_assignable(operand value, afc_dtype dtype) {
  afc_dtype from =
      value.kind == OPERAND_ARRAY ? value.array->dtype : promote_literals(dtype, 1, &value);
  TRY(check_keeps_parts(from, dtype));
  if (kind_of(from) > kind_of(dtype))
    return fail(AFC_ERROR_DTYPE,
                "cannot cast %s to %s by the same_kind rule, as the value needs; use afc_astype",
                afc_dtype_name(from), afc_dtype_name(dtype));
  return AFC_OK;
}
