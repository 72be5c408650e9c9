/* What the files of the schedule pass offer each other. Each function rewrites the kernel in the
 * rewriter, or fills in a part of its schedule, or both. */
#ifndef AFC_JIT_SCHEDULE_SCHEDULE_H
#define AFC_JIT_SCHEDULE_SCHEDULE_H

#include "kernel/axes.h"
#include "kernel/target.h"

/* Each takes the first schedule that suits the kernel and fits the target. False if none fits. */
bool schedule_elementwise(rewriter *w, const target *t, schedule *s);
bool schedule_reductions(rewriter *w, const target *t, schedule *s);
bool schedule_collective(rewriter *w, const target *t, schedule *s);
bool schedule_loop(rewriter *w, const target *t, schedule *s);

/* If the step multiplies many small matrices, this schedules it, and may merge later ones into it.
 */
struct planner;
struct step;
afc_status schedule_batched(struct planner *p, struct step *first, bool *is_batched);

/* Turns each call on small matrices into a kernel, which only that schedule can take. */
afc_status lower_small_calls(struct planner *p);

/* Keeps the products that it may take from being unrolled. */
void loop_over_short_products(struct planner *p);
/* For a kernel with reductions, whose axes are arranged. False if that schedule does not suit it.
 */
bool schedule_short_rows(const kernel *k, const target *t, bool is_resident, schedule *s);

afc_status choose_index_width(const kernel *k, schedule *s);

/* Copies the schedule and its kernels out of the rewriter, which the next step will reuse. */
struct kernel_step;
afc_status keep_schedule(struct kernel_step *code, const kernel *k, const schedule *chosen);

/* For sums over integer weights. It gives false, with the kernel as it was, for all others. */
enum {
  MIN_PACKED_BYTES = 1 << 14,
  MIN_PACKED_COLUMNS = 16,
  MAX_PACKED_ROWS = 64,
  MIN_PACKED_DEPTH = 32 /* bytes */
};
bool schedule_packed(rewriter *w, const target *t, schedule *s);
static inline bool is_packed_dtype(afc_dtype dtype) {
  return is_integer(dtype) && dtype_bytes(dtype) <= 4;
}

/* The reductions whose results feed more work on their own rows, which must then be resident. */
value_set reductions_feeding_rows(const kernel *k);

/* An axis up to this long can be unrolled whole, if the work of a point is within the limit. */
enum { MAX_SHORT_AXIS = 16, MAX_SHORT_AXIS_WORK = 4096 };

/* Unrolls whole axes such as that of a force's three components, which share a distance. */
void unroll_short_axes(rewriter *w, const target_costs *costs);

/* Unrolls the short axes of channels, repeats and tiles, so that lanes can run along a long one. */
void unroll_interleaved_axes(rewriter *w, const target_costs *costs);

/* Unrolls a few rows or columns of a reduction that read the same operand. */
void unroll_shared_operands(rewriter *w, const target_costs *costs, schedule *s);

/* What the extents should be multiples of, for the largest patches. */
typedef struct patch_shape {
  int columns;          /* along the inner axis; 0 if patches do not suit the kernel */
  int cross_axis, rows; /* the axis is that of the input's rows, if it is transposed */
  bool is_transposed;
} patch_shape;
patch_shape shape_of_patches(const target_costs *costs, const kernel *k, const schedule *s);

/* Whether the stores skip elements along the axis, as those of a red-black sweep do. */
bool leaves_gaps(const kernel *k, int inner_axis);

/* Gives false, with the kernel as it was, if patches do not suit it. */
bool unroll_patches(rewriter *w, const target_costs *costs, schedule *s);

/* Splits an axis into rows again: once merged, a filter down columns looks like no stencil. */
void restore_rows(rewriter *w, const target_costs *costs, schedule *s);

/* For a boundary with blocks of its own, before a schedule is chosen. The interior stays. */
void split_off_boundary(rewriter *w, const target_costs *costs, schedule *s);

/* For a target with no such blocks, once the axes of a transposed kernel are known. The tiles at
 * the edges of the box take the points beyond them. The interior stays. */
void split_off_tile_boundary(rewriter *w, const target_costs *costs, schedule *s);

/* For a boundary among a block's lanes, after that. The whole kernel stays in the rewriter. */
void split_off_interior(rewriter *w, const target_costs *costs, schedule *s);

/* Sets the schedule's spaces and its inner axis from the kernel's axes. */
void find_spaces(const kernel *k, schedule *s);

/* Orders and merges the output axes by the first access, and the reduced ones by the second. */
void arrange(rewriter *w, const value *for_outputs, const value *for_reduced, schedule *s);

/* The innermost output axis that is long enough for the target's lanes, or else the longest. */
int lane_axis_of(const target_costs *costs, const kernel *k, const schedule *s);

/* Makes the value go through a tile. */
void add_staged(const value *v, int id, schedule *s);

#endif
