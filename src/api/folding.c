#include "api/folding.h"

#include <math.h>

#include "api/literals.h"
#include "graph/parts.h"

/* The numbers, and the same as operands for promotion, which needs only a scalar's dtype. */
typedef struct folding {
  number numbers[3];
  operand operands[3];
  bool is_literal;
} folding;

static operand operand_like(number x) {
  static node typed[DTYPE_COUNT] = {{.dtype = AFC_BOOL}, {.dtype = AFC_I8},   {.dtype = AFC_I16},
                                    {.dtype = AFC_I32},  {.dtype = AFC_I64},  {.dtype = AFC_U8},
                                    {.dtype = AFC_U16},  {.dtype = AFC_U32},  {.dtype = AFC_U64},
                                    {.dtype = AFC_F16},  {.dtype = AFC_BF16}, {.dtype = AFC_F32},
                                    {.dtype = AFC_F64},  {.dtype = AFC_C64},  {.dtype = AFC_C128}};
  if (x.is_literal && !is_complex(x.dtype))
    return (operand){x.dtype == AFC_I64 ? OPERAND_INTEGER : OPERAND_REAL,
                     .integer = (int64_t)x.integer};
  return (operand){x.is_literal ? OPERAND_WEAK : OPERAND_ARRAY, .array = &typed[x.dtype]};
}

static folding begin(int count, const afc_array *numbers) {
  folding f = {.is_literal = true};
  for (int i = 0; i < count; i++) {
    f.numbers[i] = number_of(numbers[i]);
    f.operands[i] = operand_like(f.numbers[i]);
    f.is_literal &= f.numbers[i].is_literal || f.numbers[i].dtype == AFC_BOOL;
  }
  return f;
}

static afc_status convert(number *x, afc_dtype dtype) {
  TRY(check_keeps_parts(x->dtype, dtype));
  TRY(check_literal_fits(operand_like(*x), dtype));
  *x = number_cast(*x, dtype);
  return AFC_OK;
}

static afc_array finish(afc_status status, number x, bool is_literal) {
  afc_array result;
  is_literal &= x.dtype != AFC_BOOL;
  if (status == AFC_OK && is_literal && (x.integer < INT64_MIN || x.integer > INT64_MAX))
    status = fail(AFC_ERROR_DTYPE, "the result of these integer literals does not fit in i64; "
                                   "make one a float, or cast it to wrap");
  afc_dtype widest = is_complex(x.dtype) ? AFC_C128 : is_float(x.dtype) ? AFC_F64 : AFC_I64;
  x = number_cast(x, is_literal ? widest : x.dtype);
  x.is_literal = is_literal;
  status = status == AFC_OK ? number_handle(x, &result) : status;
  return status == AFC_OK ? result : failed_array(status);
}

static bool is_finite(number x) { return isfinite(x.real) && isfinite(x.imag); }
static bool is_zero(number x) { return !number_cast(x, AFC_BOOL).integer; }

static afc_status check_power(number base, number exponent, number result) {
  if (!is_finite(base) || !is_finite(exponent))
    return AFC_OK;
  if (is_zero(base) && (exponent.real < 0 || exponent.imag != 0))
    return fail(AFC_ERROR_VALUE, "the literal 0 has no negative or complex power; "
                                 "write inf, or cast it as in f64(0)");
  if (!is_complex(base.dtype) && isnan(result.real))
    return fail(AFC_ERROR_VALUE, "a fractional power of a negative literal is not real; "
                                 "add 0j to the base, or cast it as in f64(-1) for NaN");
  if (!is_finite(result))
    return fail(AFC_ERROR_VALUE, "this power of literals is too large for f64; "
                                 "write inf, or cast the base as in f64(2)");
  return AFC_OK;
}

/* Python raises an error for these, where an array would get 0, an infinity or NaN. */
static afc_status check_as_python(op op, const number x[3], number result) {
  switch (op) {
  case OP_divide:
  case OP_floor_divide:
  case OP_remainder:
    return is_zero(x[1]) ? fail(AFC_ERROR_VALUE, "a literal is divided by zero; write inf or nan, "
                                                 "or cast one of the two as in f64(0)")
                         : AFC_OK;
  case OP_bitwise_left_shift:
  case OP_bitwise_right_shift:
    return x[1].integer < 0
               ? fail(AFC_ERROR_VALUE,
                      "a literal is shifted by a negative count; shift it the other way")
               : AFC_OK;
  case OP_pow: return check_power(x[0], x[1], result);
  default: return AFC_OK;
  }
}

static afc_status apply(folding *f, op op, int count, number *result) {
  afc_dtype dtype;
  type_rule rule = op_table[op].rule;
  for (int i = 0; i < count && f->is_literal && rule != RULE_BITS; i++)
    if (f->numbers[i].dtype == AFC_BOOL) /* True + True is 2 */
      f->operands[i] = integer_operand((int64_t)f->numbers[i].integer);
  TRY(promote_for_op(op, count, f->operands, &dtype));
  bool are_integers = !is_inexact(f->numbers[0].dtype) && !is_inexact(f->numbers[1].dtype);
  if (f->is_literal && are_integers && op == OP_pow && f->numbers[1].integer < 0)
    dtype = AFC_F64; /* 2 ** -1 is a half */
  for (int i = 0; i < count && !(rule == RULE_COMPARE && are_integers); i++)
    TRY(convert(&f->numbers[i], dtype));
  *result = number_apply(op, f->numbers);
  return f->is_literal ? check_as_python(op, f->numbers, *result) : AFC_OK;
}

afc_array fold_op(op op, int count, const afc_array *numbers) {
  folding f = begin(count, numbers);
  number result = {0};
  afc_status status = apply(&f, op, count, &result);
  return finish(status, result, f.is_literal);
}

afc_array fold_where(const afc_array numbers[3]) {
  folding f = begin(2, numbers + 1);
  afc_dtype dtype = promote_operands(2, f.operands);
  afc_status status = convert(&f.numbers[0], dtype);
  status = status == AFC_OK ? convert(&f.numbers[1], dtype) : status;
  bool is_true = number_cast(number_of(numbers[0]), AFC_BOOL).integer;
  return finish(status, f.numbers[!is_true], f.is_literal);
}

afc_array fold_clip(const afc_array numbers[3]) {
  folding f = begin(3, numbers);
  afc_dtype dtype = promote_operands(3, f.operands);
  afc_status status = dtype_check_ordered(dtype);
  widen_bounds(&f.operands[1], &f.operands[2], dtype);
  for (int i = 0; i < 3 && status == AFC_OK; i++) {
    if (f.operands[i].kind == OPERAND_INTEGER)
      f.numbers[i].integer = f.operands[i].integer;
    status = convert(&f.numbers[i], dtype);
  }
  if (status != AFC_OK)
    return failed_array(status);
  number raised = number_apply(OP_maximum, f.numbers);
  return finish(AFC_OK, number_apply(OP_minimum, (number[3]){raised, f.numbers[2]}), f.is_literal);
}

afc_array fold_cast(afc_array a, afc_dtype dtype) {
  number x = number_of(a);
  afc_status status = dtype_check(dtype);
  status = status == AFC_OK ? convert(&x, dtype) : status;
  return finish(status, x, false);
}

afc_array fold_complex(const afc_array parts[2]) {
  folding f = begin(2, parts);
  afc_dtype dtype = AFC_C128;
  afc_status status = promote_parts(f.operands, &dtype);
  dtype = f.is_literal ? AFC_C128 : dtype;
  number z = {dtype, .real = number_cast(f.numbers[0], dtype).real,
              number_cast(f.numbers[1], dtype).real};
  return finish(status, z, f.is_literal);
}

afc_array fold_real(afc_array a) {
  number x = number_of(a);
  return finish(AFC_OK, (number){part_dtype(x.dtype), .integer = x.integer, x.real}, x.is_literal);
}

afc_array fold_imag(afc_array a) {
  number x = number_of(a);
  return finish(AFC_OK, (number){part_dtype(x.dtype), .real = x.imag}, x.is_literal);
}

afc_array fold_conj(afc_array a) {
  number x = number_of(a);
  x.imag = -x.imag;
  return finish(AFC_OK, x, x.is_literal);
}

afc_array fold_angle(afc_array a) {
  bool has_parts = is_complex(number_of(a).dtype);
  return fold_op(OP_atan2, 2, (afc_array[]){has_parts ? fold_imag(a) : afc_int(0), fold_real(a)});
}
