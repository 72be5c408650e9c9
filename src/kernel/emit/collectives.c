#include "kernel/emit/collectives.h"

extern const char embedded_kernel_scans[], embedded_kernel_elements[];

enum { PRODUCT_BYTES = 16, RECURRENCE_BYTES = 24 };

afc_dtype collected_dtype(const kernel *k) {
  const value *v = find_collective(k);
  return k->values[v->operands[v->kind == VALUE_STORE]].dtype;
}

int64_t scatter_places(const kernel *k) {
  return k->values[find_collective(k)->operands[0]].high + 1;
}

/* Of a scan that is neither a recurrence nor a product of floats. */
static afc_dtype state_dtype(const value *scan) {
  if (scan->op == SCAN_min || scan->op == SCAN_max)
    return scan->dtype;
  return is_float(scan->dtype) ? AFC_F64 : unsigned_like(scan->dtype);
}

static bool multiplies_floats(const value *scan) {
  return scan->op == SCAN_prod && is_float(scan->dtype);
}

int scan_state_bytes(const kernel *k) {
  const value *scan = find_collective(k);
  return scan->op == SCAN_recurrence ? RECURRENCE_BYTES
         : multiplies_floats(scan)   ? PRODUCT_BYTES
                                     : dtype_bytes(state_dtype(scan));
}

void define_scan(source *s) {
  const value *scan = find_collective(s->kernel);
  const char *type = element_type(scan->dtype), *state = element_type(state_dtype(scan));
  text *out = &s->definitions;
  text_printf(out, "typedef %s scan_element;\n%s", type, embedded_kernel_scans);
  source_constant(s, "HAS_SECONDS", scan->op == SCAN_recurrence);
  bool larger = scan->op == SCAN_max;
  if (scan->op == SCAN_recurrence)
    text_add(out, "DEFINE_RECURRENCE_SCAN()\n");
  else if (multiplies_floats(scan))
    text_add(out, "DEFINE_PRODUCT_SCAN()\n");
  else if (scan->op == SCAN_sum && is_float(scan->dtype))
    text_add(out, "DEFINE_PLAIN_SCAN(f64, -0.0, PLUS, CARRY_SUM)\n");
  else if (scan->op == SCAN_sum || scan->op == SCAN_prod)
    text_printf(out, "DEFINE_PLAIN_SCAN(%s, %s, CARRY_ALL)\n", state,
                scan->op == SCAN_sum ? "0, PLUS" : "1, TIMES");
  else
    text_printf(out, "DEFINE_PLAIN_SCAN(%s, %s, %s, CARRY_ALL)\n", state,
                limit_of(scan->dtype, !larger).chars, extreme_function(scan->dtype, larger).chars);
}

void emit_scan_operands(emitter *e) {
  const value *scan = find_collective(e->source.kernel);
  emit_statement(e, scan->operands[0], NO_VALUE, snippet_printf("firsts[l] = $0;"));
  if (scan->operands[1] != NO_VALUE)
    emit_statement(e, scan->operands[1], NO_VALUE, snippet_printf("seconds[l] = $0;"));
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
