/* How a kernel's loads and stores move through memory. */
#ifndef AFC_KERNEL_ACCESS_H
#define AFC_KERNEL_ACCESS_H

#include "kernel/ir.h"

enum { NO_LOOP_AXIS = -1 };

/* Some of a kernel's axes, outermost first. */
typedef struct space {
  int rank;
  int axes[MAX_AXES];
} space;

space space_of(axis_set axes);
axis_set space_axes(const space *s);
static inline int space_inner(const space *s) {
  return s->rank ? s->axes[s->rank - 1] : NO_LOOP_AXIS;
}

/* The length of an array for the space's coordinates: C has no empty arrays. */
static inline int space_slots(const space *s) { return s->rank ? s->rank : 1; }

/* Where the axis comes in the space; 0 if it is not there. */
int space_place(const space *s, int axis);
int64_t space_points(const kernel *k, const space *s);

/* The extent of an axis, at most; 1 for NO_LOOP_AXIS. */
static inline int64_t extent_of(const kernel *k, int axis) {
  return axis == NO_LOOP_AXIS ? 1 : k->extents[axis];
}

static inline bool is_fixed_axis(const kernel *k, int axis) {
  return axis == NO_LOOP_AXIS || k->extent_parameters[axis] == NO_PARAMETER;
}

bool has_fixed_extents(const kernel *k);

/* What holds at every launch: the fewest points in the axes, and the largest power of two up to
 * `limit` that divides the axis's extent. In a reduction that fits in a cache, that is 1 unless it
 * is `limit`, and an access likewise has all of its alignment or that of an element. */
int64_t fewest_points(const kernel *k, axis_set axes);
int extent_alignment(const kernel *k, int axis, int limit);

/* A launch of so few points takes about as long in any form. So it gets none of its own, and shares
 * the code of larger ones. */
static inline bool is_tiny(const kernel *k) { return kernel_points(k, all_axes(k)) <= 64; }

/* Whether the value is a load that is broadcast along no axis. */
static inline bool is_full_load(const kernel *k, const value *v) {
  return v->kind == VALUE_LOAD && v->axes == all_axes(k);
}

/* The multiple of the axis's own counter in an index. */
int64_t index_scale(const kernel *k, int index, int axis);

/* About how many elements apart the access is at neighbouring points of the axis. */
int64_t access_stride(const kernel *k, const value *access, int axis);

/* The axis with the least stride that is not 0, or NO_LOOP_AXIS. */
int access_inner_axis(const kernel *k, const value *access);

/* Whether these axes enter the index only as multiples of their counters. */
bool index_is_affine(const kernel *k, int index, axis_set axes);

/* The remainder by which a load goes around a row as the axis counts on, as under a roll, if it
 * does so in order and the row is long enough to be worth copying; or NULL. */
const value *find_wrap(const kernel *k, const value *load, int axis);

/* Whether an element of some array goes into the index. */
bool index_is_gathered(const kernel *k, int index);
/* Whether the value is a full load with a fixed stride along each axis. */
static inline bool is_strided_load(const kernel *k, const value *v) {
  return is_full_load(k, v) && index_is_affine(k, v->operands[0], v->axes);
}

/* The same, and no guard skips it. */
static inline bool is_plain_load(const kernel *k, const value *v) {
  return is_strided_load(k, v) && v->operands[1] == NO_VALUE;
}

/* Whether the multiples of the space's counters in the index are its row-major strides. */
bool index_has_dense_strides(const kernel *k, int index, const space *s);

/* Whether successive points of the space, in row-major order, are successive elements. */
bool access_is_contiguous(const kernel *k, const value *access, const space *s);

/* The alignment in bytes of every run of `width` points of a contiguous access. */
int access_alignment(const kernel *k, const value *access, const space *s, int width);

/* The same if the index had no constant. */
int access_step_alignment(const kernel *k, const value *access, const space *s, int width);

/* Whether runs of `width` successive points of the space, which may cross its rows, would have to
 * store in parts that are narrower than a run and than a vector. */
bool splits_stored_runs(const kernel *k, const space *s, int width);

/* The indices at which the load may read the whole aligned vector that holds its element, since
 * that lies inside the buffer. They are within the bounds of its index. There are none if
 * parameters move the buffer's ends. */
typedef struct index_range {
  int64_t low, high;
} index_range;
index_range whole_vector_range(const kernel *k, const value *load);

/* Whether it may at every point. */
bool reads_whole_vectors(const kernel *k, const value *load);

/* The bytes that it touches, at most. */
int64_t access_bytes(const kernel *k, const value *access);

/* Whether two indices differ by a constant alone, and b - a if so. */
bool index_distance(const kernel *k, int a, int b, int64_t *distance);

/* The one that touches the most bytes, or NULL. */
const value *largest_load(const kernel *k, const value_set *among);

/* The first of those with the largest region. */
const value *largest_store(const kernel *k);

/* The bytes that one point of the loops stores. */
int stored_bytes(const kernel *k);

/* The bytes of the widest element that the kernel loads or stores. */
int widest_element(const kernel *k);

#endif
