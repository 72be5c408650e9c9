#include "kernel/axes.h"

#include "core/integers.h"
#include "kernel/compose.h"
#include "kernel/index.h"

/* A guard that has become a constant chooses its operand, and lets the other go. */
static int rewrite_op(kernel *k, value v) {
  const value *condition = &k->values[v.operands[0]];
  if (v.op != OP_where || condition->kind != VALUE_POSITION ||
      !is_constant(&k->values[condition->operands[0]]))
    return kernel_add(k, v, NULL);
  return v.operands[k->values[condition->operands[0]].offset ? 1 : 2];
}

int axes_rewrite_value(rewriter *w, const value *old, const int *counters) {
  kernel *k = w->next;
  value v = *old;
  for (int i = 0; i < COUNT_OF(v.operands) && v.operands[i] != NO_VALUE; i++)
    v.operands[i] = w->rewritten[v.operands[i]];
  switch (v.kind) {
  case VALUE_AXIS: return counters[v.axis];
  case VALUE_QUOTIENT: return index_divide(k, v.operands[0], v.divisor).quotient;
  case VALUE_REMAINDER: return index_divide(k, v.operands[0], v.divisor).remainder;
  case VALUE_PRODUCT:
    return index_multiply(
        k, v.operands[0],
        (extent){k->values[v.operands[1]].high, (int)k->values[v.operands[1]].parameter});
  case VALUE_CLAMP:
    return v.operands[1] == NO_VALUE ? index_clamp(k, v.operands[0], v.limit)
                                     : index_clamp_to(k, v.operands[0], v.operands[1]);
  case VALUE_ABS: return index_abs(k, v.operands[0]);
  case VALUE_NONZERO: return index_nonzero(k, v.operands[0]);
  case VALUE_SUM: {
    linear sum = linear_of(k, ZERO_INDEX);
    sum.offset = v.offset;
    for (int i = 0; i < v.addend_count; i++) {
      addend a = w->kernel->addends[v.first_addend + i];
      linear_add(k, &sum, a.scale, w->rewritten[a.atom]);
    }
    return index_of_linear(k, &sum);
  }
  case VALUE_OP: return rewrite_op(k, v);
  case VALUE_MAP: {
    addend arguments[MAX_MAPPED];
    FOR_INPUTS (input, w->kernel, old)
      arguments[which] = (addend){1, w->rewritten[input]};
    return kernel_add(k, v, arguments);
  }
  case VALUE_LOAD:
    v.operands[1] = v.operands[1] == ZERO_INDEX ? NO_VALUE : v.operands[1];
    return kernel_add(k, v, NULL);
  default: return kernel_add(k, v, NULL);
  }
}

/* Copies the kernel into the next one, with these indices for its loop counters. */
static void rewrite(rewriter *w, const int *counters) {
  FOR_VALUES (v, w->kernel) {
    w->rewritten[id_of(w->kernel, v)] = axes_rewrite_value(w, v, counters);
  }
}

static void begin_next(rewriter *w) {
  kernel_builder *spare = w->builders;
  while (&spare->kernel == w->kernel || &spare->kernel == w->pinned)
    spare++;
  w->next = kernel_begin(spare, w->kernel->parameters);
  w->next->arrays = w->kernel->arrays;
  w->next->array_count = w->kernel->array_count;
}

static void adopt(rewriter *w) {
  w->overflowed |= w->next->overflowed;
  if (w->overflowed)
    return;
  kernel_prune(w->next);
  w->kernel = w->next;
}

/* A new axis in place of this one, with `most` points at most. */
static int copy_axis(rewriter *w, int axis, int64_t most) {
  return index_new_axis(w->next, (extent){most, w->kernel->extent_parameters[axis]},
                        w->kernel->reduced & axis_bit(axis));
}

static bool find_split(const kernel *k, axis_set candidates, int *axis, int64_t *inner_extent) {
  FOR_VALUES (v, k) {
    if (v->kind != VALUE_QUOTIENT && v->kind != VALUE_REMAINDER)
      continue;
    for (*axis = 0; *axis < k->axis_count; ++*axis) {
      int64_t period = v->divisor / gcd64(index_scale(k, v->operands[0], *axis), v->divisor);
      *inner_extent = period;
      if (candidates & axis_bit(*axis) && period > 1 && period < k->extents[*axis] &&
          k->extents[*axis] % period == 0 && is_fixed_axis(k, *axis))
        return true;
    }
  }
  return false;
}

void axes_split_into_rows(rewriter *w, int split, int64_t length) {
  int counters[MAX_AXES];
  begin_next(w);
  for (int axis = 0; axis < w->kernel->axis_count; axis++) {
    counters[axis] = copy_axis(w, axis, w->kernel->extents[axis] / (axis == split ? length : 1));
    if (axis == split)
      counters[axis] = index_add(w->next, copy_axis(w, axis, length), length, counters[axis]);
  }
  rewrite(w, counters);
  adopt(w);
}

void axes_split(rewriter *w, axis_set candidates) {
  int split;
  int64_t inner;
  while (w->kernel->axis_count < MAX_AXES && !w->overflowed &&
         find_split(w->kernel, candidates, &split, &inner)) {
    axes_split_into_rows(w, split, inner);
    candidates = (candidates & (axis_bit(split + 1) - 1)) | (candidates >> split << (split + 1));
  }
}

static bool steps_as_one_axis(const kernel *k, int index, int outer, int inner) {
  int64_t across;
  return !__builtin_mul_overflow(index_scale(k, index, inner), k->extents[inner], &across) &&
         across == index_scale(k, index, outer);
}

static bool can_merge(const kernel *k, int outer, int inner) {
  if ((k->reduced >> outer & 1) != (k->reduced >> inner & 1) || !is_fixed_axis(k, inner))
    return false;
  FOR_VALUES (v, k) {
    for (int i = 0; i < COUNT_OF(v->operands) && v->operands[i] != NO_VALUE; i++)
      if (is_index(&k->values[v->operands[i]]) &&
          !steps_as_one_axis(k, v->operands[i], outer, inner))
        return false;
  }
  return true;
}

void axes_arrange(rewriter *w, const space *order) {
  int counters[MAX_AXES];
  int64_t points = 1;
  begin_next(w);
  for (int i = 0, first = 0; i < order->rank; i++) {
    int axis = order->axes[i];
    points *= w->kernel->extents[axis];
    if (i + 1 < order->rank && can_merge(w->kernel, axis, order->axes[i + 1])) {
      counters[axis] = ZERO_INDEX; /* the inner counter will run on through both */
    } else {
      counters[axis] = copy_axis(w, order->axes[first], points);
      points = 1;
      first = i + 1;
    }
  }
  rewrite(w, counters);
  adopt(w);
}

int add_partial_sum(kernel *k, int sum, int term) {
  if (sum == NO_VALUE)
    return term;
  value both = {
      VALUE_OP, OP_add, k->values[term].dtype, {sum, term, NO_VALUE}, .attribute = IS_PARTIAL_SUM};
  return kernel_add(k, both, NULL);
}

/* Copies the kernel for one point along a reduced axis, and adds that point's elements to those
 * before it. Until the last point, what a sum is rewritten as is its element so far. */
static void rewrite_summed(rewriter *w, const int *counters, bool is_first, bool is_last) {
  value_set under = reduced_values(w->kernel);
  FOR_VALUES (v, w->kernel) {
    int *own = &w->rewritten[id_of(w->kernel, v)];
    if (v->kind == VALUE_REDUCE) {
      value sum = *v;
      sum.operands[0] =
          add_partial_sum(w->next, is_first ? NO_VALUE : *own, w->rewritten[v->operands[0]]);
      *own = is_last ? kernel_add(w->next, sum, NULL) : sum.operands[0];
    } else if (is_last || set_has(&under, id_of(w->kernel, v))) {
      *own = axes_rewrite_value(w, v, counters);
    }
  }
}

bool axes_unroll(rewriter *w, int unrolled, int64_t copies, unrolling how) {
  bool are_neighbours = how == UNROLL_NEIGHBOURS;
  int counters[MAX_AXES];
  int64_t length = w->kernel->extents[unrolled], left = ceil_div(length, copies);
  if (w->overflowed)
    return false;
  begin_next(w);
  kernel *k = w->next;
  for (int axis = 0; axis < w->kernel->axis_count; axis++)
    counters[axis] = copy_axis(w, axis, axis == unrolled ? left : w->kernel->extents[axis]);
  int first = are_neighbours
                  ? index_clamp(k, index_affine(k, 0, copies, counters[unrolled]), length - copies)
                  : counters[unrolled];
  for (int64_t copy = 0; copy < copies && !k->overflowed; copy++) {
    counters[unrolled] = index_affine(k, copy * (are_neighbours ? 1 : left), 1, first);
    if (w->kernel->reduced & axis_bit(unrolled))
      rewrite_summed(w, counters, copy == 0, copy == copies - 1);
    else
      rewrite(w, counters);
  }
  if (!k->overflowed)
    adopt(w);
  return !k->overflowed;
}

void rewrite_values(rewriter *w, rewrite_rule *rule, const void *settings) {
  int counters[MAX_AXES];
  begin_next(w);
  for (int axis = 0; axis < w->kernel->axis_count; axis++)
    counters[axis] = copy_axis(w, axis, w->kernel->extents[axis]);
  FOR_VALUES (v, w->kernel) {
    if (w->next->overflowed)
      break;
    int own = rule(w, v, settings);
    w->rewritten[id_of(w->kernel, v)] = own == NO_VALUE ? axes_rewrite_value(w, v, counters) : own;
  }
  adopt(w);
}

static bool is_partial_sum(const value *v) {
  return v->kind == VALUE_OP && v->op == OP_add && v->attribute == IS_PARTIAL_SUM;
}

int list_partial_sums(const kernel *k, int element, int *terms, int most) {
  const value *v = &k->values[element];
  if (!is_partial_sum(v)) {
    if (most > 0)
      *terms = element;
    return 1;
  }
  int first = list_partial_sums(k, v->operands[0], terms, most), listed = (int)min64(first, most);
  return first + list_partial_sums(k, v->operands[1], terms + listed, most - listed);
}

static void add_to_chain(kernel *k, int *end, int term) {
  value v = k->values[term];
  bool is_product = v.kind == VALUE_OP && v.op == OP_product;
  value fused = {
      VALUE_OP, OP_fma, v.dtype, {v.operands[0], v.operands[1], *end}, .attribute = IS_PARTIAL_SUM};
  *end = is_product ? kernel_add(k, fused, NULL) : compose_op(k, OP_add, *end, term, NO_VALUE);
}

static int chain_sum(rewriter *w, const value *old, const void *chains) {
  if (is_partial_sum(old))
    return ZERO_INDEX;
  if (!input_count(old) || old->addend_count ||
      !is_partial_sum(&w->kernel->values[old->operands[0]]))
    return NO_VALUE;
  int terms[MAX_PARTIAL_SUMS] = {0},
      count = list_partial_sums(w->kernel, old->operands[0], terms, MAX_PARTIAL_SUMS);
  w->next->overflowed |= count > MAX_PARTIAL_SUMS;
  count = (int)min64(count, MAX_PARTIAL_SUMS);
  int ends = (int)min64(*(const int *)chains, count); /* the first terms become the chains' ends */
  for (int i = 0; i < count; i++)
    if (i < ends)
      terms[i] = w->rewritten[terms[i]];
    else
      add_to_chain(w->next, &terms[i % ends], w->rewritten[terms[i]]);
  for (int i = 1; i < ends; i++)
    add_to_chain(w->next, terms, terms[i]);
  value sum = *old;
  sum.operands[0] = terms[0];
  sum.operands[1] = old->operands[1] == NO_VALUE ? NO_VALUE : w->rewritten[old->operands[1]];
  return kernel_add(w->next, sum, NULL);
}

void chain_partial_sums(rewriter *w, int count) { rewrite_values(w, chain_sum, &count); }

void axes_narrow(rewriter *w, const box *b) {
  int counters[MAX_AXES];
  begin_next(w);
  for (int axis = 0; axis < w->kernel->axis_count; axis++)
    counters[axis] = index_affine(w->next, b->start[axis], 1, copy_axis(w, axis, b->length[axis]));
  rewrite(w, counters);
  adopt(w);
}

static kernel_array moved_array(kernel_array array, int64_t bytes) {
  array.offset += bytes;
  array.first -= bytes;
  array.end -= bytes;
  array.alignment = shared_power_of_two(bytes, array.alignment);
  array.end_alignment = shared_power_of_two(bytes, array.end_alignment);
  return array;
}

static int rebase_access(rewriter *w, const value *old, kernel_array *arrays) {
  const kernel *k = w->kernel;
  const value *first = k->values;
  while (!is_access(first) || first->array != old->array)
    first++;
  int64_t start = linear_of(k, first->operands[0]).offset;
  value v = *old;
  v.operands[0] = index_affine(w->next, -start, 1, w->rewritten[v.operands[0]]);
  v.operands[1] = v.operands[1] == NO_VALUE ? NO_VALUE : w->rewritten[v.operands[1]];
  v.array =
      first == old ? w->next->array_count++ : w->next->values[w->rewritten[id_of(k, first)]].array;
  if (first == old)
    arrays[v.array] = moved_array(k->arrays[old->array], start * dtype_bytes(v.dtype));
  return kernel_add(w->next, v, NULL);
}

void axes_rebase(rewriter *w, kernel_array *arrays) {
  int counters[MAX_AXES];
  begin_next(w);
  w->next->arrays = arrays;
  w->next->array_count = 0;
  for (int axis = 0; axis < w->kernel->axis_count; axis++)
    counters[axis] = copy_axis(w, axis, w->kernel->extents[axis]);
  FOR_VALUES (v, w->kernel) {
    if (!w->next->overflowed)
      w->rewritten[id_of(w->kernel, v)] =
          is_access(v) ? rebase_access(w, v, arrays) : axes_rewrite_value(w, v, counters);
  }
  adopt(w);
}
