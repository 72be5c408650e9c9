#include "kernel/access.h"

#include "core/dims.h"
#include "core/integers.h"
#include "kernel/index.h"

space space_of(axis_set axes) {
  space s = {0};
  for (int axis = 0; axis < MAX_AXES; axis++)
    if (axes & axis_bit(axis))
      s.axes[s.rank++] = axis;
  return s;
}

axis_set space_axes(const space *s) {
  axis_set axes = 0;
  for (int i = 0; i < s->rank; i++)
    axes |= axis_bit(s->axes[i]);
  return axes;
}

int space_place(const space *s, int axis) {
  for (int place = 1; place < s->rank; place++)
    if (s->axes[place] == axis)
      return place;
  return 0;
}

int64_t space_points(const kernel *k, const space *s) { return kernel_points(k, space_axes(s)); }

bool has_fixed_extents(const kernel *k) {
  for (int axis = 0; axis < k->axis_count; axis++)
    if (!is_fixed_axis(k, axis))
      return false;
  return true;
}

int64_t fewest_points(const kernel *k, axis_set axes) {
  int64_t points = kernel_points(k, axes);
  for (int axis = 0; axis < k->axis_count; axis++)
    if (axes & axis_bit(axis) && !is_fixed_axis(k, axis)) {
      const parameter *p = &k->parameters[k->extent_parameters[axis]];
      points = points / p->high * p->low;
    }
  return points;
}

static bool fits_in_cache(const kernel *k) {
  FOR_VALUES (v, k)
    if (is_access(v) && access_bytes(k, v) / dtype_bytes(v->dtype) > CACHED_ELEMENTS)
      return false;
  return true;
}

/* A small reduction is aligned as wanted or not at all, so that two kernels serve every length. */
static bool ignores_part(const kernel *k, int64_t alignment, int64_t wanted) {
  return alignment < wanted && k->reduced && fits_in_cache(k);
}

int extent_alignment(const kernel *k, int axis, int limit) {
  if (axis == NO_LOOP_AXIS)
    return 1;
  int alignment = shared_power_of_two(extent_factor(k, axis_extent(k, axis)), limit);
  return ignores_part(k, alignment, limit) ? 1 : alignment;
}

int64_t index_scale(const kernel *k, int index, int axis) {
  linear sum = linear_of(k, index);
  for (int i = 0; i < sum.count; i++) {
    const value *atom = &k->values[sum.addends[i].atom];
    if (atom->kind == VALUE_AXIS && atom->axis == axis)
      return sum.addends[i].scale;
  }
  return 0;
}

static int64_t index_stride(const kernel *k, int index, int axis) {
  linear sum = linear_of(k, index);
  int64_t stride = 0;
  for (int i = 0; i < sum.count; i++) {
    const value *atom = &k->values[sum.addends[i].atom];
    int64_t scale = abs64(sum.addends[i].scale);
    if (!(atom->axes & axis_bit(axis)))
      continue;
    if (atom->kind == VALUE_PRODUCT &&
        __builtin_mul_overflow(scale * k->values[atom->operands[1]].high,
                               index_stride(k, atom->operands[0], axis), &scale))
      scale = MAX_ELEMENTS;
    stride = max64(stride, atom->kind == VALUE_GATHERED ? MAX_ELEMENTS : scale);
  }
  return stride;
}

int64_t access_stride(const kernel *k, const value *access, int axis) {
  return axis == NO_LOOP_AXIS ? 0 : index_stride(k, access->operands[0], axis);
}

int access_inner_axis(const kernel *k, const value *access) {
  int inner = NO_LOOP_AXIS;
  int64_t least = INT64_MAX;
  for (int axis = 0; axis < k->axis_count; axis++) {
    int64_t stride = access_stride(k, access, axis);
    if (stride != 0 && stride <= least) {
      least = stride;
      inner = axis;
    }
  }
  return inner;
}

bool index_is_affine(const kernel *k, int index, axis_set axes) {
  linear sum = linear_of(k, index);
  for (int i = 0; i < sum.count; i++) {
    const value *atom = &k->values[sum.addends[i].atom];
    if (atom->kind != VALUE_AXIS && atom->axes & axes)
      return false;
  }
  return true;
}

const value *find_wrap(const kernel *k, const value *load, int axis) {
  enum { MIN_ROW = 32 };
  if (load->kind != VALUE_LOAD || load->operands[1] != NO_VALUE)
    return NULL;
  const value *wrap = NULL;
  linear sum = linear_of(k, load->operands[0]);
  for (int i = 0; i < sum.count; i++) {
    const value *atom = &k->values[sum.addends[i].atom];
    if (!(atom->axes & axis_bit(axis)))
      continue;
    if (wrap || sum.addends[i].scale != 1 || atom->kind != VALUE_REMAINDER)
      return NULL;
    wrap = atom;
  }
  return wrap && wrap->divisor >= MIN_ROW &&
                 index_is_affine(k, wrap->operands[0], axis_bit(axis)) &&
                 index_scale(k, wrap->operands[0], axis) == 1
             ? wrap
             : NULL;
}

bool index_is_gathered(const kernel *k, int index) {
  value_set under = {0};
  set_add(&under, index);
  under = with_inputs(k, under);
  FOR_VALUES_IN (v, k, &under)
    if (v->kind == VALUE_GATHERED)
      return true;
  return false;
}

bool index_has_dense_strides(const kernel *k, int index, const space *s) {
  int64_t dense = 1;
  for (int i = s->rank - 1; i >= 0; dense *= k->extents[s->axes[i--]])
    if (index_scale(k, index, s->axes[i]) != dense || (i > 0 && !is_fixed_axis(k, s->axes[i])))
      return false;
  return true;
}

bool access_is_contiguous(const kernel *k, const value *access, const space *s) {
  return s->rank > 0 && index_has_dense_strides(k, access->operands[0], s) &&
         index_is_affine(k, access->operands[0], space_axes(s));
}

int access_step_alignment(const kernel *k, const value *access, const space *s, int width) {
  linear sum = linear_of(k, access->operands[0]);
  for (int i = 0; i < sum.count; i++)
    if (!(k->values[sum.addends[i].atom].axes & space_axes(s)))
      width = shared_power_of_two(sum.addends[i].scale, width);
  return (int)min64((int64_t)width * dtype_bytes(access->dtype),
                    k->arrays[access->array].alignment);
}

int access_alignment(const kernel *k, const value *access, const space *s, int width) {
  int64_t offset = linear_of(k, access->operands[0]).offset;
  int alignment = access_step_alignment(k, access, s, shared_power_of_two(offset, width));
  int bytes = dtype_bytes(access->dtype);
  return ignores_part(k, alignment, min64(width * bytes, MAX_ALIGNMENT)) ? bytes : alignment;
}

bool splits_stored_runs(const kernel *k, const space *s, int width) {
  int inner = space_inner(s);
  space along = extent_alignment(k, inner, width) < width ? *s : (space){1, {inner}};
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE) {
    int64_t wanted = min64((int64_t)width * dtype_bytes(v->dtype), MAX_ALIGNMENT);
    if (access_stride(k, v, inner) == 1 &&
        (!access_is_contiguous(k, v, &along) || access_alignment(k, v, &along, width) < wanted))
      return true;
  }
  return false;
}

index_range whole_vector_range(const kernel *k, const value *load) {
  const kernel_array *array = &k->arrays[load->array];
  const value *index = &k->values[load->operands[0]];
  int64_t unit = array->alignment, unknown = MAX_ALIGNMENT - unit, bytes = dtype_bytes(load->dtype);
  int64_t first = round_up(array->first, unit) + unknown;
  int64_t end = floor_div(array->end, unit) * unit - unknown;
  return (index_range){clamp64(ceil_div(first, bytes), index->low, index->high + 1),
                       clamp64(floor_div(end, bytes) - 1, index->low - 1, index->high)};
}

bool reads_whole_vectors(const kernel *k, const value *load) {
  const value *index = &k->values[load->operands[0]];
  index_range range = whole_vector_range(k, load);
  return k->arrays[load->array].end_alignment == MAX_ALIGNMENT ||
         (range.low == index->low && range.high == index->high);
}

int64_t access_bytes(const kernel *k, const value *access) {
  const value *index = &k->values[access->operands[0]];
  int64_t elements = min64(kernel_points(k, index->axes), index->high - index->low + 1);
  return min64(elements, MAX_ELEMENTS) * dtype_bytes(access->dtype);
}

bool index_distance(const kernel *k, int a, int b, int64_t *distance) {
  if (k->values[a].axes != k->values[b].axes)
    return false;
  linear from = linear_of(k, a), to = linear_of(k, b);
  *distance = to.offset - from.offset;
  for (int i = 0; i < from.count && from.count == to.count; i++)
    if (from.addends[i].atom != to.addends[i].atom || from.addends[i].scale != to.addends[i].scale)
      return false;
  return from.count == to.count;
}

const value *largest_load(const kernel *k, const value_set *among) {
  const value *largest = NULL;
  FOR_VALUES_OF_KIND (v, k, VALUE_LOAD)
    if (set_has(among, id_of(k, v)) && (!largest || access_bytes(k, v) > access_bytes(k, largest)))
      largest = v;
  return largest;
}

const value *largest_store(const kernel *k) {
  const value *largest = NULL;
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE)
    if ((!largest || v->axes & ~largest->axes))
      largest = v;
  return largest;
}

int stored_bytes(const kernel *k) {
  int bytes = 0;
  FOR_VALUES_OF_KIND (v, k, VALUE_STORE)
    bytes += dtype_bytes(v->dtype);
  return bytes;
}

int widest_element(const kernel *k) {
  int bytes = 1;
  FOR_VALUES (v, k) {
    if (is_access(v))
      bytes = (int)max64(bytes, dtype_bytes(v->dtype));
  }
  return bytes;
}
