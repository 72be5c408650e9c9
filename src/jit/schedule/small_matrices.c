/* Gives each call on small matrices a kernel, for the batched schedule to take.
 *
 * A solve reads and writes as a product does: a[i, k] and b[k, j] for x[i, j]. So the kernel is
 * written as that product, and its step says which routine takes the place of the sum. */
#include <stdlib.h>

#include "core/error.h"
#include "jit/lower/lower.h"
#include "jit/schedule/batched_steps.h"
#include "kernel/index.h"

const small_call *small_call_of(const formula *f, const step *s) {
  return s->call == NO_TERM ? NULL : as_small_call(term_call(f, term_at(f, s->call)));
}

static int load_matrix(lowering *l, int id, place at, int row, int column) {
  int rank = term_at(l->traversal.formula, id)->rank;
  at.term = id;
  at.at[rank - 2] = row;
  at.at[rank - 1] = column;
  return lower_leaf(&l->traversal, &at);
}

static afc_status lower_call(planner *p, step *s, small_routine routine) {
  const formula *f = p->formula;
  const term *call = term_at(f, s->call), *a = term_at(f, call->inputs[0]);
  lowering l = {.traversal = {p, lower_leaf, lower_term}, .step = s};
  traversal_begin(&l.traversal);
  kernel *k = l.traversal.kernel;
  place result = {.term = s->call};
  for (int axis = 0; axis < call->rank; axis++)
    result.at[axis] = index_new_axis(k, term_extent(f, call, axis), false);
  extent order = term_extent(f, a, a->rank - 1);
  int row = gives_scalars(routine) ? index_new_axis(k, order, true) : result.at[a->rank - 2];
  int inner = index_new_axis(k, order, true), index;
  int element = load_matrix(&l, call->inputs[0], result, row, inner);
  if (call->inputs[1] != NO_TERM)
    element = compose_op(k, OP_product, element,
                         load_matrix(&l, call->inputs[1], result, inner, result.at[a->rank - 1]),
                         NO_VALUE);
  value sum = {
      VALUE_REDUCE, REDUCE_sum, call->dtype, {element, NO_VALUE, NO_VALUE}, .origin = s->call};
  int array = array_at(&l, &result, &index);
  compose_store(k, array, index, kernel_add(k, sum, NULL), REPLACE, 0);
  TRY(l.status);
  return keep_lowered(s, k);
}

afc_status lower_small_calls(planner *p) {
  FOR_ITEMS (s, p->plan->steps) {
    const small_call *call = s->kind == STEP_CALL ? small_call_of(p->formula, s) : NULL;
    if (!call)
      continue;
    if (!(s->kernel = calloc(1, sizeof *s->kernel)))
      return fail_out_of_memory();
    s->kind = STEP_KERNEL;
    s->reads.count = 0;
    TRY(lower_call(p, s, call->routine));
  }
  return AFC_OK;
}
