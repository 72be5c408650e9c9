/* The kernels of successive steps, which become one batched kernel. */
#ifndef AFC_JIT_SCHEDULE_BATCHED_STEPS_H
#define AFC_JIT_SCHEDULE_BATCHED_STEPS_H

#include "jit/plan/planner.h"

typedef struct batched_step {
  const step *step;
  const small_call *routine; /* that takes the place of its one sum, or NULL */
  kernel kernel;
  space order;   /* of its output axes in memory */
  axis_set rows; /* those that a block takes whole. The others are the batch. */
  /* The batch, with neighbours merged. Each axis counts in the innermost of those that it merges.
   */
  space batch;
  extent batch_extents[MAX_AXES];
} batched_step;

enum { MAX_BATCHED_ARRAYS = 48 };

/* NULL unless the step was a call on small matrices. */
const small_call *small_call_of(const formula *f, const step *s);

/* Whether the value is a product, or a sum or a difference of such. */
bool is_sum_of_products(const kernel *k, int id);

/* The axes along which a value varies, in the order of the memory that it stores or mostly reads.
 */
space order_in_memory(const kernel *k, int id);

/* Whether a term that one of the steps writes is needed outside them. */
bool leaves_chip(const planner *p, const batched_step *steps, int count, int id);

/* Writes the steps, which have one batch, as one kernel in the planner's room for one. Gives NULL
 * if it is too large, or if a step reads what another block would compute. */
kernel *join_steps(planner *p, const batched_step *steps, int count, int64_t instances,
                   kernel_array *arrays, schedule *s);

#endif
