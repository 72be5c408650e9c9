/* Unrolls the short axes that repeats, tiles and channels leave in a kernel.
 *
 * Repeating each pixel twice gives an innermost axis of 2, and its colours one of 3. Lanes cannot
 * run along those. Once they are unrolled, a point has several loads and stores side by side, and
 * the lanes run along a long axis, with a short stride. */
#include "core/integers.h"
#include "jit/schedule/schedule.h"
#include "kernel/compose.h"
#include "kernel/guards.h"

enum {
  MAX_CHANNELS = 8, /* on a GPU, whose runs suit a longer axis */
  MAX_RECORD = 32,  /* the elements that a point takes side by side */
  MAX_COPIES = 36,  /* of a point, in all */
  MAX_VALUES_IN_ALL = 1024,
};

/* The innermost axes of an access, outermost first: one along which lanes can run, then the short
 * ones inside it. If none is long, the outermost stands in for one. */
static space innermost_axes(const target_costs *costs, const kernel *k, const value *access) {
  int found[MAX_AXES], count = 0; /* by rising stride */
  for (int axis = k->axis_count - 1; axis >= 0; axis--) {
    if (!(access->axes & axis_bit(axis)))
      continue;
    int at = count++;
    for (; at > 0 && access_stride(k, access, found[at - 1]) > access_stride(k, access, axis); at--)
      found[at] = found[at - 1];
    found[at] = axis;
  }
  int last = 0, longest = costs->min_lanes ? costs->min_lanes - 1 : MAX_CHANNELS;
  for (int64_t record = 1; last < count - 1; last++) {
    int64_t length = k->extents[found[last]];
    if (length > longest || (record *= length) > MAX_RECORD || !is_fixed_axis(k, found[last]))
      break;
  }
  space axes = {0};
  for (int i = count ? last : -1; i >= 0; i--)
    axes.axes[axes.rank++] = found[i];
  return axes;
}

/* Whether inputs and results run differently through the innermost axes of the access. If they do
 * not, a GPU thread takes a run through those as it is. */
static bool is_uneven(const kernel *k, const value *access, const space *axes) {
  FOR_VALUES (v, k)
    if (v->kind == (access->kind == VALUE_LOAD ? VALUE_STORE : VALUE_LOAD) &&
        v->axes & axis_bit(axes->axes[0]) &&
        (v->kind == VALUE_LOAD ? !access_is_contiguous(k, v, axes)
                               : access_inner_axis(k, v) != space_inner(axes)))
      return true;
  return false;
}

static bool gains_from_records(const target_costs *costs, const kernel *k, const value *access,
                               const space *axes) {
  int64_t length = extent_of(k, space_inner(axes));
  if (axes->rank < 2)
    return false;
  if (!costs->patch_overlap)
    return length <= MAX_UNROLLED || k->extents[axes->axes[0]] >= costs->min_row_lanes;
  bool fills_vectors = length * dtype_bytes(access->dtype) % MAX_ALIGNMENT == 0;
  bool is_channel = access->kind == VALUE_STORE && length <= MAX_UNROLLED && axes->rank == 2;
  return is_uneven(k, access, axes) &&
         (is_channel || (k->extents[axes->axes[0]] >= costs->min_blocked_length &&
                         (length <= MAX_UNROLLED || !fills_vectors)));
}

static int innermost_other(const kernel *k, axis_set axes) {
  space others = space_of(all_axes(k) & ~axes);
  return space_inner(&others);
}

/* The short axes inside the records of the result, and of the inputs that run the same way. */
static axis_set record_axes(const target_costs *costs, const kernel *k) {
  const value *store = largest_store(k);
  space own = innermost_axes(costs, k, store);
  axis_set found = 0;
  FOR_VALUES (v, k) {
    if (v != store && (v->kind != VALUE_LOAD || !own.rank || !(v->axes & axis_bit(own.axes[0])) ||
                       index_is_gathered(k, v->operands[0])))
      continue;
    space axes = innermost_axes(costs, k, v);
    if (gains_from_records(costs, k, v, &axes) &&
        (axes.axes[0] == own.axes[0] || !costs->patch_overlap))
      found |= space_axes(&axes) & ~axis_bit(axes.axes[0]);
  }
  return found;
}

/* Whether a join chooses by this axis alone, as one of even and odd rows does. */
static bool counts_pieces(const kernel *k, int axis) {
  FOR_VALUES (v, k)
    if (is_overlay_guard(v) && v->axes == axis_bit(axis))
      return k->extents[axis] <= MAX_CHANNELS && is_fixed_axis(k, axis);
  return false;
}

/* Whether the points of a short axis further out share loads, as those of a repeated row do. */
static bool shares_rows(const kernel *k, int axis, int inner) {
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD)
    if (v->axes & axis_bit(inner) && !(v->axes & axis_bit(axis)) && v->axes & (axis_bit(axis) - 1))
      return k->extents[axis] <= MAX_UNROLLED && is_fixed_axis(k, axis);
  return false;
}

void unroll_interleaved_axes(rewriter *w, const target_costs *costs) {
  const kernel *k = w->kernel;
  if (is_tiny(k) ||
      (costs->patch_overlap &&
       (!has_fixed_extents(k) || kernel_points(k, all_axes(k)) * count_of_kind(k, VALUE_STORE) <
                                     costs->min_boundary_points)))
    return;
  axis_set chosen = record_axes(costs, k);
  int inner = innermost_other(k, chosen);
  bool is_large = kernel_points(k, all_axes(k)) >= costs->min_region_points;
  bool has_patches = chosen && costs->patch_overlap; /* a cache serves the CPU's rows */
  for (int axis = 0; axis < inner; axis++)
    if ((is_large && counts_pieces(k, axis)) || (has_patches && shares_rows(k, axis, inner)))
      chosen |= axis_bit(axis);
  int64_t copies = 1;
  for (int axis = k->axis_count - 1; axis >= 0; axis--) {
    if (!(chosen & axis_bit(axis)))
      continue;
    int64_t length = w->kernel->extents[axis];
    if ((copies *= length) > MAX_COPIES || length * w->kernel->value_count > MAX_VALUES_IN_ALL ||
        !axes_unroll(w, axis, length, UNROLL_NEIGHBOURS))
      return;
  }
}
