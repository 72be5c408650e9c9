#include "kernel/emit/collectives.h"

#include "core/integers.h"

extern const char embedded_kernel_scans[], embedded_kernel_elements[];

afc_dtype collected_dtype(const kernel *k) {
  const value *v = find_collective(k);
  return k->values[v->operands[v->kind == VALUE_STORE]].dtype;
}

int64_t scatter_places(const kernel *k) {
  return k->values[find_collective(k)->operands[0]].high + 1;
}

bool has_checks(const kernel *k) {
  FOR_VALUES_OF_KIND (v, k, VALUE_OP)
    if (v->op == OP_check)
      return true;
  return false;
}

/* Of the numbers in a scan's state. */
static afc_dtype state_dtype(const value *scan) {
  if (scan->op == SCAN_min || scan->op == SCAN_max)
    return scan->dtype;
  return is_complex(scan->dtype) ? AFC_C128
         : is_float(scan->dtype) ? AFC_F64
                                 : unsigned_like(scan->dtype);
}

static bool multiplies_floats(const value *scan) {
  return scan->op == SCAN_prod && is_inexact(scan->dtype);
}

/* An exponent takes 8 bytes, with its padding. */
static int state_bytes(const value *scan) {
  int number = dtype_bytes(state_dtype(scan));
  return scan->op == SCAN_recurrence ? 2 * number + 8
         : multiplies_floats(scan)   ? number + 8
                                     : number;
}

int scan_state_bytes(const kernel *k) {
  int widest = 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_SCAN)
    widest = (int)max64(widest, state_bytes(v));
  return widest;
}

bool is_plain_scan(const kernel *k) {
  value_set of_rows = stores_along_reduced(k, false);
  return count_of_kind(k, VALUE_SCAN) == 1 && !count_of_kind(k, VALUE_REDUCE) &&
         set_is_empty(&of_rows);
}

static void define_named_scan(source *s, const value *scan, const char *name) {
  const char *state = element_type(state_dtype(scan));
  text *out = &s->definitions;
  text_printf(out, "typedef %s %s_element;\n", element_type(scan->dtype), name);
  if (scan == find_collective(s->kernel)) {
    source_constant(s, "IS_COMPLEX", is_complex(scan->dtype));
    source_define(s, is_complex(scan->dtype) ? "DEFINE_SCALED_pair()" : "DEFINE_SCALED_f64()");
    text_add(out, embedded_kernel_scans);
  }
  bool larger = scan->op == SCAN_max;
  if (scan->op == SCAN_recurrence)
    text_printf(out, "DEFINE_RECURRENCE_SCAN(%s)\n", name);
  else if (multiplies_floats(scan))
    text_printf(out, "DEFINE_PRODUCT_SCAN(%s)\n", name);
  else if (scan->op == SCAN_sum && is_inexact(scan->dtype))
    text_printf(out, "DEFINE_SUM_SCAN(%s)\n", name);
  else if (scan->op == SCAN_sum || scan->op == SCAN_prod)
    text_printf(out, "DEFINE_PLAIN_SCAN(%s, %s, %s)\n", name, state,
                scan->op == SCAN_sum ? "0, PLUS" : "1, TIMES");
  else if (is_float(scan->dtype))
    text_printf(out, "DEFINE_FLOAT_EXTREME_SCAN(%s, %s, i%d, %s)\n", name, state,
                8 * dtype_bytes(scan->dtype),
                larger ? "maximum, LARGER, 1" : "minimum, SMALLER, -1");
  else
    text_printf(out, "DEFINE_PLAIN_SCAN(%s, %s, %s, %s)\n", name, state,
                limit_of(scan->dtype, !larger).chars, extreme_function(scan->dtype, larger).chars);
}

void define_scan(source *s) {
  const value *scan = find_collective(s->kernel);
  source_constant(s, "HAS_SECONDS", scan->op == SCAN_recurrence);
  define_named_scan(s, scan, "scan");
}

void define_fused_scans(source *s) {
  const kernel *k = s->kernel;
  text *out = &s->definitions;
  FOR_VALUES_OF_KIND (v, k, VALUE_SCAN) {
    int id = id_of(k, v);
    bool has_seconds = v->op == SCAN_recurrence;
    define_named_scan(s, v, snippet_printf("s%d", id).chars);
    text_printf(
        out, "#define s%d_lanes(results, firsts%s, count) SCAN(s%d, results, firsts, %s, count)\n",
        id, has_seconds ? ", seconds" : "", id, has_seconds ? "seconds" : "firsts");
  }
  text_add(out, "#define EACH_SCAN(X)");
  FOR_VALUES_OF_KIND (v, k, VALUE_SCAN)
    text_printf(out, " X(s%d)", id_of(k, v));
  text_add(out, "\n");
}

void emit_scan_operands(emitter *e) {
  const value *scan = find_collective(e->source.kernel);
  emit_statement(e, scan->operands[0], NO_VALUE, "firsts[l] = $0;");
  if (scan->operands[1] != NO_VALUE)
    emit_statement(e, scan->operands[1], NO_VALUE, "seconds[l] = $0;");
}

void define_elements(source *s) {
  afc_dtype dtype = collected_dtype(s->kernel);
  source_constant(s, "ELEMENT_BITS", 8L * dtype_bytes(dtype));
  source_constant(s, "IS_FLOAT", is_float(dtype));
  source_constant(s, "IS_SIGNED", kind_of(dtype) == KIND_SIGNED);
  source_constant(s, "FRACTION_BITS",
                  is_float(dtype) ? dtype_table[dtype].significand_bits - 1 : 0);
  text_printf(&s->definitions, "typedef %s bits_t;\n#define BITS_OF(x) (bits_t) %s(x)\n%s",
              element_type(unsigned_like(dtype)), bits_function(dtype), embedded_kernel_elements);
}

void define_result(source *s, const char *type) {
  snippet array = source_binding(s, largest_store(s->kernel));
  text_printf(&s->definitions, "#define RESULT ((%s *)%s)\n", type, array.chars);
}
