/* Runs a plan on the nodes of the engine's walk. */
#ifndef AFC_JIT_RUN_RUN_H
#define AFC_JIT_RUN_RUN_H

#include "jit/engine.h"

/* On success each root that is no write has its value as its temporary. On failure nothing has
 * changed, but for windows already written. */
afc_status run_plan(engine *e, plan *p);

#endif
