/* Writes one value of the IR as C, which CUDA compiles too. */
#include <inttypes.h>
#include <string.h>

#include "core/integers.h"
#include "kernel/emit/source.h"

/* Strides and distances up to this are part of the code, so that compilers see neighbours. */
enum { TINY = 4, STENCIL_REACH = 32 };

const char *value_type(const value *v) { return is_index(v) ? "index_t" : element_type(v->dtype); }

void write_template(text *out, const char *code, const snippet operands[3], afc_dtype dtype) {
  for (const char *mark; (mark = strchr(code, '$')); code = mark + 2) {
    text_append(out, code, (size_t)(mark - code));
    switch (mark[1]) {
    case 'F': text_add(out, dtype == AFC_F32 ? "f" : ""); break;
    case 'W': text_add(out, dtype_bytes(dtype) == 8 ? "u64" : "u32"); break;
    case 'B': text_printf(out, "%d", 8 * dtype_bytes(dtype)); break;
    default: text_add(out, operands[mark[1] - '0'].chars);
    }
  }
  text_add(out, code);
}

snippet limit_of(afc_dtype dtype, bool highest) {
  if (is_float(dtype))
    return snippet_printf("%sF32_INFINITY", highest ? "" : "-");
  if (highest)
    return snippet_printf("%" PRIu64 "ULL", dtype_highest(dtype));
  return snippet_printf("(%" PRId64 "LL - 1)", dtype_lowest(dtype) + 1);
}

snippet extreme_function(afc_dtype dtype, bool larger) {
  if (is_float(dtype))
    return snippet_printf("running_%s_%s", larger ? "maximum" : "minimum", element_type(dtype));
  return snippet_printf("%s", larger ? "LARGER" : "SMALLER");
}

const char *bits_function(afc_dtype dtype) {
  return dtype == AFC_F32   ? "bits_of_f32"
         : dtype == AFC_F64 ? "bits_of_f64"
                            : dtype_table[dtype].pack;
}

static snippet cast_code(afc_dtype from, afc_dtype to) {
  if (is_half(from))
    return snippet_printf("widen_%s($0)", element_type(from));
  if (is_half(to))
    return snippet_printf("narrow_%s($0)", element_type(to));
  if (to == AFC_BOOL)
    return snippet_printf("$0 != 0");
  if (is_float(to) && dtype_bytes(from) <= 2)
    return snippet_printf("%s_of_short($0)", element_type(to));
  if (is_float(from) && !is_float(to))
    return snippet_printf("SATURATE%s(%s, f$B, $0, %s, %s)",
                          dtype_bytes(to) < 4 ? "_SHORT"
                          : to == AFC_I32     ? "_I32"
                                              : "",
                          element_type(to), limit_of(to, false).chars, limit_of(to, true).chars);
  return snippet_printf("$0");
}

static afc_dtype operand_dtype(const kernel *k, const value *op) {
  return k->values[op->operands[input_count(op) - 1]].dtype;
}

/* Names what a back end may know of the inputs that a function's vector form is slow on. */
static const char *special_inputs_of(op op) {
  if (op == OP_log || op == OP_log2 || op == OP_log10)
    return "AS_LOGARITHM";
  return op == OP_exp || op == OP_exp2 ? "AS_EXPONENTIAL" : "AS_IT_IS";
}

snippet op_function(source *s, const value *v) {
  static const char *const kinds[] = {"bool", "unsigned", "signed", "float"};
  const char *name = op_table[v->op].name, *type = element_type(v->dtype);
  snippet function = snippet_printf("%s_%s%s", name, type, v->is_coarse ? "_for_half" : "");
  snippet libm = snippet_printf(v->is_coarse ? "FOR_HALF(%s%s)" : "%s%s", name,
                                v->dtype == AFC_F32 ? "f" : "");
  snippet line = {""};
  if (v->op == OP_cast) {
    const char *half = is_half(v->dtype) ? type : element_type(operand_dtype(s->kernel, v));
    function = snippet_printf("%s_%s", is_half(v->dtype) ? "narrow" : "widen", half);
    line = snippet_printf("DEFINE_HALF(%s)", half);
  } else if (is_half(v->dtype))
    line = snippet_printf("DEFINE_HALF(%s)", type);
  else if (op_is(v->op, v->dtype, MATH) && input_count(v) == 2)
    line = snippet_printf("DEFINE_MATH2(%s, %s, %s)", function.chars, type, libm.chars);
  else if (op_is(v->op, v->dtype, MATH))
    line = snippet_printf("DEFINE_%s(%s, %s, %s, %s)",
                          v->op == OP_exp && v->dtype == AFC_F32 ? "EXP_F32" : "MATH1",
                          function.chars, type, libm.chars, special_inputs_of(v->op));
  else if (op_is(v->op, v->dtype, PRELUDE))
    line = snippet_printf("DEFINE_%s_%s(%s, %s)", name, kinds[kind_of(v->dtype)], type,
                          dtype_bytes(v->dtype) == 8 ? "u64" : "u32");
  source_define(s, line.chars);
  return function;
}

static snippet op_template(source *s, const value *v) {
  static const char *const lists[] = {"$0", "$0, $1", "$0, $1, $2"};
  afc_dtype dtype = operand_dtype(s->kernel, v);
  if (v->op == OP_cast)
    return cast_code(dtype, v->dtype);
  if (v->op == OP_fma && v->attribute) /* a step of a sum: see chain_partial_sums */
    return snippet_printf("multiply_add_f$B($0, $1, $2)");
  if (v->op == OP_after)
    return snippet_printf("$1");
  if (v->op == OP_bits && is_float(v->dtype))
    return is_half(v->dtype) ? snippet_printf("%s($0)", dtype_table[v->dtype].unpack)
                             : snippet_printf("f$B_of_bits($0)");
  if (v->op == OP_bits)
    return snippet_printf("%s($0)", bits_function(dtype));
  if (v->op == OP_real || v->op == OP_imag)
    return snippet_printf(v->op == OP_real ? "$0.re" : "$0.im");
  if ((is_half(dtype) && v->op != OP_where) || op_is(v->op, dtype, MATH) ||
      op_is(v->op, dtype, PRELUDE))
    return snippet_printf("%s(%s)", op_function(s, v).chars, lists[input_count(v) - 1]);
  return snippet_printf("%s", op_code(v->op, dtype));
}

/* The first sum with the same addends. They share its arguments. */
static const value *first_relative(const kernel *k, const value *sum) {
  int64_t distance;
  const value *v = k->values;
  while (v->kind != VALUE_SUM || v->addend_count != sum->addend_count ||
         !index_distance(k, id_of(k, v), id_of(k, sum), &distance))
    v++;
  return v;
}

static bool has_parameter(const kernel *k, addend a) {
  return k->values[a.atom].kind == VALUE_PARAMETER || k->values[a.atom].kind == VALUE_PRODUCT;
}

/* Whether the addend's scale is part of the code. That of a parameter is how it is aligned, and the
 * rows of a tiny kernel are no records, so neither is worth a kernel of its own. */
static bool has_constant_scale(const kernel *k, const value *sum, addend a) {
  bool is_row = false;
  for (int i = 0; i < sum->addend_count; i++)
    is_row |= abs64(k->addends[sum->first_addend + i].scale) < abs64(a.scale);
  return abs64(a.scale) <= TINY && !has_parameter(k, a) && !(is_row && is_tiny(k));
}

/* The sum whose argument this one counts from by a constant. Offsets are arguments even when tiny,
 * unless they interleave with a tiny stride, or follow one another as in a stencil. */
static const value *base_of(const kernel *k, const value *sum, const value *first) {
  int64_t step = 0, reach = STENCIL_REACH, distance;
  for (int i = 0; i < sum->addend_count; i++) {
    addend a = k->addends[sum->first_addend + i];
    if (has_constant_scale(k, sum, a))
      step = max64(step, abs64(a.scale));
    else if (!has_parameter(k, a)) /* the next row is no neighbour, however near */
      reach = min64(reach, max64(abs64(a.scale) / 4, 1));
  }
  if (abs64(sum->offset - first->offset) < step)
    return first;
  const value *base = NULL;
  bool has_neighbour = false;
  FOR_VALUES (v, k) {
    if (!step || v->kind != VALUE_SUM || abs64(v->offset - sum->offset) > reach ||
        !index_distance(k, id_of(k, v), id_of(k, sum), &distance))
      continue;
    base = base ? base : v;
    has_neighbour |= abs64(distance) == step;
  }
  return has_neighbour ? base : sum;
}

static void write_sum(source *s, const value *v, text *out) {
  const kernel *k = s->kernel;
  const value *first = v->addend_count ? first_relative(k, v) : v;
  for (int i = first->first_addend; i < first->first_addend + first->addend_count; i++) {
    addend a = k->addends[i];
    text_printf(out, "%sv%d", i > first->first_addend ? " + " : "", a.atom);
    if (!has_constant_scale(k, first, a))
      text_printf(out, " * %s", source_index(s, "stride", i, a.scale).chars);
    else if (a.scale != 1)
      text_printf(out, " * %d", (int)a.scale);
  }
  const value *base = base_of(k, v, first);
  const char *plus = v->addend_count ? " + " : "";
  if (base->offset != 0)
    text_printf(out, "%s%s", plus, source_index(s, "offset", id_of(k, base), base->offset).chars);
  if (base != v || (!v->addend_count && v->offset == 0))
    text_printf(out, "%s%d", plus, (int)(v->offset - base->offset));
}

static const char *skipped_load(afc_dtype dtype) {
  return dtype == AFC_C64    ? "$1 ? complex_f32(0, 0) : "
         : dtype == AFC_C128 ? "$1 ? complex_f64(0, 0) : "
                             : "$1 ? 0 : ";
}

static snippet value_template(source *s, const value *v, const snippet operands[3]) {
  const char *unpack = dtype_table[v->dtype].unpack;
  switch (v->kind) {
  case VALUE_PARAMETER: return source_binding(s, v);
  case VALUE_PRODUCT: return snippet_printf("$0 * $1");
  case VALUE_QUOTIENT: return snippet_printf("quotient($0, %s)", source_divisor_of(s, v).chars);
  case VALUE_REMAINDER: return snippet_printf("modulo($0, %s)", source_divisor_of(s, v).chars);
  case VALUE_CLAMP:
    return snippet_printf("LARGER(SMALLER($0, %s), 0)",
                          v->operands[1] != NO_VALUE
                              ? "$1"
                              : source_index(s, "last", id_of(s->kernel, v), v->limit).chars);
  case VALUE_ABS: return snippet_printf("$0 < 0 ? -$0 : $0");
  case VALUE_NONZERO: return snippet_printf("$0 != 0");
  case VALUE_POSITION:
    return snippet_printf(v->dtype == AFC_I64 && s->kernel->values[v->operands[0]].low >= 0
                              ? "NONNEGATIVE($0)"
                              : "$0");
  case VALUE_NUMBER: return snippet_printf("%d", (int)v->number);
  case VALUE_REAL: return snippet_printf("(f$B)f64_of_bits(0x%" PRIx64 "ULL)", (uint64_t)v->number);
  case VALUE_LITERAL: return snippet_printf("%s(%s)", unpack, source_binding(s, v).chars);
  case VALUE_LOAD:
    return snippet_printf("%s%s(%s[$0])", operands[1].chars[0] ? skipped_load(v->dtype) : "",
                          unpack, source_binding(s, v).chars);
  case VALUE_TILE: return snippet_printf("TILE%d($0)", (int)v->array);
  case VALUE_OP: return op_template(s, v);
  default: return snippet_printf("$0");
  }
}

void write_expression(source *s, const value *v, const snippet operands[3], text *out) {
  if (v->kind == VALUE_SUM)
    write_sum(s, v, out);
  else
    write_template(out, value_template(s, v, operands).chars, operands,
                   v->kind == VALUE_OP ? operand_dtype(s->kernel, v) : v->dtype);
}
