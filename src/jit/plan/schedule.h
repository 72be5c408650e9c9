/* Puts a kernel's loops into their simplest form, and chooses a schedule from how it meets memory.
 */
#ifndef AFC_JIT_PLAN_SCHEDULE_H
#define AFC_JIT_PLAN_SCHEDULE_H

#include "kernel/axes.h"
#include "kernel/device.h"

/* `s` comes with its options and `in_place` set. False if reductions feed more work on their own
 * rows, and the target cannot hold those rows. */
bool schedule_kernel(workbench *w, const target *t, schedule *s);

/* The reductions that made it so. */
value_set reductions_feeding_rows(const kernel *k);

/* Settles the index width, or fails if 32 bits are forced and too few. */
afc_status schedule_index_width(const kernel *k, schedule *s);

#endif
