/* Runs a plan on the nodes of the engine's capture. */
#ifndef AFC_JIT_RUN_RUN_H
#define AFC_JIT_RUN_RUN_H

#include "jit/engine.h"

/* On success the results and the kept terms are buffers, and the terms for later segments have
 * their temporaries. A failure loses no value, though windows may have been written. In both cases
 * nodes under those that were stored may be gone. */
afc_status run_plan(engine *e, plan *p);

#endif
