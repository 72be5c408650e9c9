#include "core/ops.h"

#include <string.h>

#define OP_ROW(name, rule, cost, ...) {#name, rule, cost, {__VA_ARGS__}},
const op_info op_table[OP_COUNT] = {UNARY_OPS(OP_ROW) BINARY_OPS(OP_ROW) OTHER_OPS(OP_ROW)};

const char *op_code(op op, afc_dtype operands) {
  return is_complex(operands) ? NULL : op_table[op].code[KIND_FLOAT - kind_of(operands)];
}

bool op_is(op op, afc_dtype operands, const char *word) {
  const char *code = op_code(op, operands);
  return code && strcmp(code, word) == 0;
}

bool op_gives_bool(op op) {
  return op_table[op].rule == RULE_TEST || op_table[op].rule == RULE_COMPARE;
}

afc_dtype op_result(op op, afc_dtype operands) {
  if (op == OP_complex)
    return operands == AFC_F32 ? AFC_C64 : AFC_C128;
  if (op == OP_abs || op == OP_real || op == OP_imag)
    return part_dtype(operands);
  return op_gives_bool(op) ? AFC_BOOL : operands;
}

const char *reduction_name(reduction reduction) {
#define REDUCTION_NAME(name) #name,
  static const char *const names[] = {REDUCTIONS(REDUCTION_NAME)};
  return names[reduction];
}

const char *scan_name(scan scan) {
#define SCAN_NAME(name) "running_" #name,
  static const char *const names[] = {SCANS(SCAN_NAME)};
  return names[scan];
}

const char *sort_name(int sort) {
  static const char *const names[] = {"sort", "sort_down", "argsort", "argsort_down"};
  return names[sort & ~SORT_FOR_QUANTILES];
}

const char *scatter_name(scatter scatter) {
#define SCATTER_NAME(name) "scatter_" #name,
  static const char *const names[] = {SCATTERS(SCATTER_NAME)};
  return names[scatter];
}
