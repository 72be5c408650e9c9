#include "kernel/axes.h"

#include "core/integers.h"
#include "kernel/index.h"

static int rewrite_value(workbench *w, const value *old, const int *counters) {
  kernel *k = w->spare;
  value v = *old;
  for (int i = 0; i < COUNT_OF(v.operands) && v.operands[i] != NO_VALUE; i++)
    v.operands[i] = w->rewritten[v.operands[i]];
  switch (v.kind) {
  case VALUE_AXIS: return counters[v.constant];
  case VALUE_QUOTIENT: return index_divide(k, v.operands[0], v.constant).quotient;
  case VALUE_REMAINDER: return index_divide(k, v.operands[0], v.constant).remainder;
  case VALUE_CLAMP: return index_clamp(k, v.operands[0], v.constant);
  case VALUE_ABS: return index_abs(k, v.operands[0]);
  case VALUE_NONZERO: return index_nonzero(k, v.operands[0]);
  case VALUE_SUM: {
    linear sum = linear_of(k, ZERO_INDEX);
    sum.offset = v.constant;
    for (int i = 0; i < v.addend_count; i++) {
      addend a = w->kernel->addends[v.first_addend + i];
      linear_add(k, &sum, a.scale, w->rewritten[a.atom]);
    }
    return index_of_linear(k, &sum);
  }
  default: return kernel_add(k, v, NULL);
  }
}

/* Copies the kernel into the spare one, with these indices for its loop counters. */
static void rewrite(workbench *w, const int *counters) {
  FOR_VALUES (v, w->kernel) {
    w->rewritten[id_of(w->kernel, v)] = rewrite_value(w, v, counters);
  }
}

static void adopt(workbench *w) {
  kernel *rewritten = w->spare;
  rewritten->overflowed |= w->kernel->overflowed;
  if (rewritten->overflowed) {
    w->kernel->overflowed = true;
    return;
  }
  kernel_prune(rewritten);
  w->spare = w->kernel;
  w->kernel = rewritten;
}

static int copy_axis(workbench *w, int axis, int64_t extent) {
  return index_new_axis(w->spare, extent, w->kernel->reduced & axis_bit(axis));
}

static bool find_split(const kernel *k, axis_set candidates, int *axis, int64_t *inner_extent) {
  FOR_VALUES (v, k) {
    if (v->kind != VALUE_QUOTIENT && v->kind != VALUE_REMAINDER)
      continue;
    for (*axis = 0; *axis < k->axis_count; ++*axis) {
      int64_t period = v->constant / gcd64(index_scale(k, v->operands[0], *axis), v->constant);
      *inner_extent = period;
      if (candidates & axis_bit(*axis) && period > 1 && period < k->extents[*axis] &&
          k->extents[*axis] % period == 0)
        return true;
    }
  }
  return false;
}

void axes_split(workbench *w, axis_set candidates) {
  int split, counters[MAX_AXES];
  int64_t inner;
  while (w->kernel->axis_count < MAX_AXES && !w->kernel->overflowed &&
         find_split(w->kernel, candidates, &split, &inner)) {
    kernel_reset(w->spare);
    for (int axis = 0; axis < w->kernel->axis_count; axis++) {
      counters[axis] = copy_axis(w, axis, w->kernel->extents[axis] / (axis == split ? inner : 1));
      if (axis == split)
        counters[axis] = index_add(w->spare, copy_axis(w, axis, inner), inner, counters[axis]);
    }
    rewrite(w, counters);
    adopt(w);
    candidates = (candidates & (axis_bit(split + 1) - 1)) | (candidates >> split << (split + 1));
  }
}

static bool steps_as_one_axis(const kernel *k, int index, int outer, int inner) {
  int64_t across;
  return !__builtin_mul_overflow(index_scale(k, index, inner), k->extents[inner], &across) &&
         across == index_scale(k, index, outer);
}

static bool can_merge(const kernel *k, int outer, int inner) {
  if ((k->reduced >> outer & 1) != (k->reduced >> inner & 1))
    return false;
  FOR_VALUES (v, k) {
    for (int i = 0; i < COUNT_OF(v->operands) && v->operands[i] != NO_VALUE; i++)
      if (is_index(&k->values[v->operands[i]]) &&
          !steps_as_one_axis(k, v->operands[i], outer, inner))
        return false;
  }
  return true;
}

void axes_arrange(workbench *w, const space *order) {
  int counters[MAX_AXES];
  int64_t extent = 1;
  kernel_reset(w->spare);
  for (int i = 0; i < order->rank; i++) {
    int axis = order->axes[i];
    extent *= w->kernel->extents[axis];
    if (i + 1 < order->rank && can_merge(w->kernel, axis, order->axes[i + 1])) {
      counters[axis] = ZERO_INDEX; /* the inner counter will run on through both */
    } else {
      counters[axis] = copy_axis(w, axis, extent);
      extent = 1;
    }
  }
  rewrite(w, counters);
  adopt(w);
}

void axes_unroll(workbench *w, int unrolled) {
  int counters[MAX_AXES];
  kernel_reset(w->spare);
  for (int axis = 0; axis < w->kernel->axis_count; axis++)
    counters[axis] = copy_axis(w, axis, axis == unrolled ? 1 : w->kernel->extents[axis]);
  for (int64_t point = 0; point < w->kernel->extents[unrolled]; point++) {
    counters[unrolled] = index_constant(w->spare, point);
    rewrite(w, counters);
  }
  adopt(w);
}
