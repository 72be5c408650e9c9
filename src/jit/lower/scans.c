#include "jit/lower/scans.h"

#include <math.h>

#include "kernel/index.h"

static int coordinate_along(const traversal *t, const place *p) {
  return p->at[scanned_axis(t->formula, term_at(t->formula, p->term))];
}

bool is_at_end_of_scan(const traversal *t, const place *p) {
  const term *scan = term_at(t->formula, p->term);
  extent length = term_extent(t->formula, scan, scanned_axis(t->formula, scan));
  const value *at = &t->kernel->values[coordinate_along(t, p)];
  return length.parameter == NO_PARAMETER && is_constant(at) && at->offset == length.most - 1;
}

int step_of_scan(traversal *t, const place *p) {
  kernel *k = t->kernel;
  const value *at = &k->values[coordinate_along(t, p)];
  if (at->kind != VALUE_CLAMP || at->operands[1] != NO_VALUE ||
      k->values[at->operands[0]].high > at->limit)
    return id_of(k, at);
  return index_affine(k, -k->values[at->operands[0]].low, 1, at->operands[0]);
}

place place_in_scanned(const traversal *t, const place *p, int which) {
  place input = place_in_operand(t, p, which);
  if (is_at_end_of_scan(t, p))
    input.at[scanned_axis(t->formula, term_at(t->formula, p->term))] = t->reduced_at[0];
  return input;
}

static int constant_of(kernel *k, afc_dtype dtype, double constant) {
  return is_float(dtype) ? compose_number(k, dtype, constant)
                         : compose_position(k, index_constant(k, (int64_t)constant), dtype);
}

/* The element where the index is not 0, and else the constant. */
static int only_where(kernel *k, int index, int element, double constant) {
  return compose_op(k, OP_where, compose_position(k, index_nonzero(k, index), AFC_BOOL), element,
                    constant_of(k, k->values[element].dtype, constant));
}

int lower_scan(traversal *t, const frame *f) {
  kernel *k = t->kernel;
  const term *scan = term_at(t->formula, f->place.term);
  int at = coordinate_along(t, &f->place), step = step_of_scan(t, &f->place);
  int operands[2] = {f->inputs[0], f->done > 1 ? f->inputs[1] : NO_VALUE};
  if (step != at && scan->op != SCAN_min && scan->op != SCAN_max) {
    /* While the coordinate waits at 0, only the first step counts. */
    int counts = index_add(k, index_affine(k, 1, -1, index_nonzero(k, step)), 1, at);
    for (int i = 0; i < 2 && operands[i] != NO_VALUE; i++)
      operands[i] = only_where(k, counts, operands[i], scan->op == SCAN_sum || i ? -0.0 : 1);
  }
  int scanned = compose_rowwise(k, VALUE_SCAN, scan->op, scan->dtype, operands[0], operands[1]);
  if (!is_at_end_of_scan(t, &f->place))
    return scanned;

  /* A sum of floats would lose the sign of a zero. */
  int64_t last = k->values[at].offset;
  int is_last = index_clamp(k, index_affine(k, 1 - last, 1, t->reduced_at[0]), 1);
  bool floats = is_float(scan->dtype);
  return compose_reduction(k, floats ? REDUCE_max : REDUCE_sum,
                           only_where(k, is_last, scanned, floats ? -INFINITY : 0), NO_VALUE,
                           f->place.term, false);
}
