/* The kernels of successive steps, as the stages of one batched kernel. */
#ifndef AFC_JIT_SCHEDULE_STAGES_H
#define AFC_JIT_SCHEDULE_STAGES_H

#include "jit/plan/planner.h"

typedef struct stage {
  const step *step;
  const small_call *routine; /* that takes the place of its one sum, or NULL */
  kernel kernel;
  space order;   /* of its output axes in memory */
  axis_set rows; /* those that a block takes whole. The others are the batch. */
  /* The batch, with neighbours merged. Each axis counts in the innermost of those that it merges.
   */
  space batch;
  extent batch_extents[MAX_AXES];
} stage;

enum { MAX_BATCHED_ARRAYS = 48 };

/* NULL unless the step was a call on small matrices. */
const small_call *small_call_of(const formula *f, const step *s);

/* Whether the value is a product, or a sum or a difference of such. */
bool is_sum_of_products(const kernel *k, int id);

/* The axes along which a value varies, in the order of the memory that it stores or mostly reads.
 */
space order_in_memory(const kernel *k, int id);

/* Whether a term that one of the stages writes is needed outside them. */
bool leaves_chip(const planner *p, const stage *stages, int count, int id);

/* Writes the stages, which have one batch, as one kernel in the planner's room for one. Gives NULL
 * if it is too large, or if a stage reads what another block would compute. */
kernel *join_stages(planner *p, const stage *stages, int count, int64_t slots, kernel_array *arrays,
                    schedule *s);

#endif
