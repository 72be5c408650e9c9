#include "kernel/stencil.h"

#include <math.h>

#include "core/integers.h"

enum { OTHER_LOAD_WORK = 3 }; /* with its address */

int field_number(const stencil *s, const value *v) {
  FOR_FIELDS (f, s)
    if (is_access(v) && v->array == (v->kind == VALUE_LOAD ? f->input : f->output))
      return (int)(f - s->fields);
  return -1;
}

/* Each offset is the one nearest to 0 that reaches its element. */
void tap_offsets(const stencil *s, const kernel *k, const value *tap, int offsets[GRID_AXES]) {
  int64_t distance = 0;
  index_distance(k, largest_store(k)->operands[0], tap->operands[0], &distance);
  for (int axis = COLUMN; axis > PLANE; axis--) {
    int64_t half = s->extents[axis] / 2;
    offsets[axis] = (int)(floor_mod(distance + half, s->extents[axis]) - half);
    distance = (distance - offsets[axis]) / s->extents[axis];
  }
  offsets[PLANE] = (int)distance;
}

double stencil_bytes(const stencil *s, const kernel *k) {
  double bytes = 0;
  for (int array = 0; array < k->array_count; array++) {
    int64_t most = 0;
    FOR_VALUES (v, k) {
      if (is_access(v) && v->array == array)
        most = max64(most, access_bytes(k, v));
    }
    bytes += (double)most;
  }
  return bytes / (double)(s->extents[PLANE] * s->extents[ROW] * s->extents[COLUMN]);
}

/* What is the same along a row costs next to nothing. */
double stencil_work(const stencil *s, const kernel *k) {
  double work = 0;
  FOR_VALUES (v, k) {
    if (v->axes & axis_bit(s->axes[COLUMN]))
      work += v->kind == VALUE_LOAD && field_number(s, v) < 0
                  ? OTHER_LOAD_WORK
                  : arithmetic_cost(v) + (v->kind == VALUE_POSITION);
  }
  return work;
}

/* Long tiles repeat fewer planes, and short ones leave workers idle for less time at the end. */
void choose_planes(stencil *s, double workers) {
  double across = (double)ceil_div(s->extents[ROW], s->sides[ROW]) *
                  (double)ceil_div(s->extents[COLUMN], s->sides[COLUMN]);
  double best = sqrt(2 * (double)s->extents[PLANE] * across * (2 * s->halo[PLANE] + 1) / workers);
  s->sides[PLANE] = ceil_div(s->extents[PLANE], ceil_div(s->extents[PLANE], (int64_t)best + 1));
}

double stencil_overlap(const stencil *s, int64_t rows, int64_t columns) {
  const int64_t spans[] = {s->sides[PLANE] + 2 * (int64_t)s->halo[PLANE], rows, columns};
  double overlap = 1;
  for (int axis = 0; axis < GRID_AXES; axis++)
    overlap *= (double)(ceil_div(s->extents[axis], s->sides[axis]) * spans[axis]) /
               (double)s->extents[axis];
  return overlap;
}
