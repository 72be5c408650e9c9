/* The passes of a kernel with a loop inside, which both devices share.
 *
 * A value that lasts from step to step has a variable, kept<id>: each part of the state, the test
 * that stops a lane, and the invariants, which are the same at every step. */
#ifndef AFC_KERNEL_EMIT_CARRIED_H
#define AFC_KERNEL_EMIT_CARRIED_H

#include "kernel/emit/emit.h"

/* Takes invariants until they fill so many words of 4 bytes. The rest are computed at each step. */
value_set kept_values(const kernel *k, int invariant_words);

/* Whether the variable is an array of the emitter's lanes, and the type of a lane's. */
static inline bool is_kept_by_lane(const emitter *e, const value *v) {
  return v->axes & e->lanes.varying;
}
static inline const char *kept_type(const value *v) {
  return v->kind == VALUE_STOPPED ? "int" : value_type(v);
}

/* The test of `until`, or NULL. */
const value *find_stop(const kernel *k);

/* Asks the next pass to give the variables their first values. */
void request_start(emitter *e, const value_set *kept);

/* From now on passes take the values, and what they are after the last step, from the variables. */
void use_kept_values(emitter *e, const value_set *kept);

/* Asks the next pass to take a step, but for its stores. With a test, it says in `all_stopped`
 * whether no lane goes on; where the test varies by lane, that must start as true. */
void request_step(emitter *e);

/* The argument `steps`, and the constant REVERSED. */
void define_loop(source *s);

#endif
