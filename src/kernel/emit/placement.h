/* Decides in which form, and at which time of a pass, each value is computed. */
#ifndef AFC_KERNEL_EMIT_PLACEMENT_H
#define AFC_KERNEL_EMIT_PLACEMENT_H

#include "kernel/emit/emit.h"

/* A pass is a series of rounds, each with a part for the first four forms, in their order. A
 * value's time is ROUND * round + form. Repeated values have no time. */
enum { ROUND = FORM_REPEATED };

/* Fills in the emitter's values, and gives the time of the last loop. */
int place_values(emitter *e);

static inline const value *value_at(const emitter *e, int id) {
  return &e->source.kernel->values[id];
}

/* A reduction that this pass computes across its lanes. */
static inline bool is_fold(const emitter *e, int id) {
  return value_at(e, id)->kind == VALUE_REDUCE && !e->values[id].substitute;
}

/* The inputs that the pass computes a value from: none if it has a substitute, and for a fold,
 * whose skeleton knows the position, only the element. */
static inline int used_inputs(const emitter *e, int id) {
  return e->values[id].substitute ? 0 : is_fold(e, id) ? 1 : input_count(value_at(e, id));
}

#define FOR_USED_INPUTS(input, e, id)                                                             \
  for (int which = 0, input; which < used_inputs(e, id) &&                                        \
                             ((input) = input_at((e)->source.kernel, value_at(e, id), which), 1); \
       which++)

#define FOR_IDS(id, e) for (int id = 0; (id) < (e)->source.kernel->value_count; (id)++)
#define FOR_IDS_BACKWARDS(id, e) \
  for (int id = (e)->source.kernel->value_count - 1; (id) >= 0; (id)--)

#endif
