/* A stencil loop: a kernel that takes several steps of a loop for each pass over memory.
 *
 * Its IR is one step. The arrays that go from step to step are its fields, and each load of one is
 * a tap: the element at a fixed distance from the point, around the ends of each axis. Borders are
 * choices between taps, so a skeleton needs to know nothing of them.
 *
 * The grid is cut into tiles. Each step spoils the outermost points of a tile, so a tile is read
 * with a halo, which its neighbours compute too. A tile goes through its planes in order, and each
 * step follows the one before by a few planes, which are all that it needs to keep. */
#ifndef AFC_KERNEL_STENCIL_H
#define AFC_KERNEL_STENCIL_H

#include "kernel/access.h"

/* A grid of two axes has planes of one row, and a grid of one axis has one such plane. */
enum { PLANE, ROW, COLUMN, GRID_AXES };
enum { MAX_FIELDS = 12, MAX_TAP_REACH = 4, NO_ARRAY = -1 };

typedef struct field {
  afc_dtype dtype;
  int input, output;    /* among the kernel's arrays. A coefficient has no output. */
  int reach[GRID_AXES]; /* of its furthest taps */
  int oldest_plane;     /* the least offset of a tap along the planes, or 0 */
  /* The range of that offset among the taps in other rows or columns. */
  int first_side_plane, last_side_plane;
  bool has_corners; /* a tap lies in both another row and another column */
} field;

typedef struct stencil {
  int axes[GRID_AXES]; /* of the kernel, or NO_LOOP_AXIS */
  int64_t extents[GRID_AXES];
  int reach[GRID_AXES];
  bool wraps[GRID_AXES]; /* some tap that is used crosses the ends */
  int field_count;
  field fields[MAX_FIELDS];
  int threads; /* of a CPU */
  int depth;   /* the steps of one pass */
  /* The target chooses these. */
  int64_t sides[GRID_AXES]; /* of a tile, without its halo */
  int halo[GRID_AXES];
  int rows, columns; /* of a plane, in one thread */
} stencil;

#define FOR_FIELDS(f, s) \
  for (const field *f = (s)->fields; (f) < (s)->fields + (s)->field_count; (f)++)

/* The number of the field that the value loads or stores, or -1. */
int field_number(const stencil *s, const value *v);

void tap_offsets(const stencil *s, const kernel *k, const value *tap, int offsets[GRID_AXES]);

/* At one point: the bytes that a pass moves, and the work of a step beside reading its taps. */
double stencil_bytes(const stencil *s, const kernel *k);
double stencil_work(const stencil *s, const kernel *k);

/* Given the other sides, chooses how many planes a tile has, when so many tiles run at once. */
void choose_planes(stencil *s, double workers);

/* How often a pass computes each point, if a tile with its halo has so many rows and columns. */
double stencil_overlap(const stencil *s, int64_t rows, int64_t columns);

/* The time of moving and computing, which overlap only in part. */
static inline double overlapped_work(double moving, double computing) {
  return moving > computing ? moving + computing / 2 : computing + moving / 2;
}

#endif
