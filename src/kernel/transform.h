/* Batches of Fourier transforms, as FFTW and cuFFT describe them. They divide by nothing. */
#ifndef AFC_KERNEL_TRANSFORM_H
#define AFC_KERNEL_TRANSFORM_H

#include "kernel/call.h"

enum { MAX_TRANSFORM_RANK = 3 };

typedef enum transform_kind { FORWARD, BACKWARD, FROM_REAL, TO_REAL } transform_kind;

/* The result is a dense (outer, lengths..., inner), in which one of the outer two is 1. On the
 * complex side of a real transform the last length is halved. The input is dense too, unless the
 * rank is 1. Steps and distances count its elements. */
typedef struct transform {
  int64_t kind, dtype; /* of the complex side */
  int64_t rank, lengths[MAX_TRANSFORM_RANK], outer, inner;
  int64_t step, distance; /* within a transform, and from one to the next */
} transform;

typedef struct transform_call {
  transform transform;
  int64_t offset;
} transform_call;

static inline afc_dtype transform_input_dtype(const transform *t) {
  return t->kind == FROM_REAL ? part_dtype(t->dtype) : (afc_dtype)t->dtype;
}

static inline int64_t complex_length(const transform *t, int64_t axis) {
  return t->kind >= FROM_REAL && axis == t->rank - 1 ? t->lengths[axis] / 2 + 1 : t->lengths[axis];
}

/* Of the complex side, if it is dense. */
static inline int64_t complex_bytes(const transform *t) {
  int64_t bytes = t->outer * t->inner * dtype_bytes(t->dtype);
  for (int axis = 0; axis < t->rank; axis++)
    bytes *= complex_length(t, axis);
  return bytes;
}

typedef struct transform_methods {
  library_call call;    /* for a dense input, whose buffer the result may take */
  library_call strided; /* for any other */
  afc_status (*open)(device *, afc_dtype);
  bool needs_symmetry; /* TO_REAL gives garbage unless its input is the transform of real numbers */
} transform_methods;

/* ---- A context keeps the plans that it used last, and all that a CUDA graph may replay ---- */

enum { MAX_TRANSFORM_PLANS = 32 };

typedef struct transform_plan {
  transform transform;
  intptr_t handle;
  int64_t workspace_bytes;
  bool is_pinned;
} transform_plan;

typedef struct transform_planner {
  afc_status (*make)(device *, transform_plan *);
  void (*destroy)(device *, const transform_plan *);
} transform_planner;

afc_status transform_plan_find(device *d, const transform_planner *planner, const transform *t,
                               bool is_captured, transform_plan *found);

#endif
