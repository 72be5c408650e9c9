/* Times launches on the device's own clock, and adds them up by kernel. */
#ifndef AFC_JIT_RUN_PROFILE_H
#define AFC_JIT_RUN_PROFILE_H

#include <stdio.h>

#include "jit/engine.h"

/* `which` is a place in the engine's profiles. Starting one that runs starts it afresh. */
afc_status profile_start(engine *e, int which);
afc_status profile_write(engine *e, int which, FILE *out); /* it waits */
void profile_end(engine *e, int which);

static inline bool is_profiling(const engine *e) {
  return e->profiles[PROFILE_OF_CALLER] || e->profiles[PROFILE_OF_LOG];
}

/* A step of the plan that is running. */
typedef struct observed {
  const char *name;
  const plan *plan;
  const step *step;
  const int64_t *parameters;
} observed;

/* These stand around each launch, and name it for the device's own profiler too. A failure to time
 * it is reported when the profile is written. */
void launch_begin(engine *e, const observed *launch);
void launch_end(engine *e, bool has_run);

typedef enum preparation { PLANNING, COMPILING } preparation;
void profile_add_time_since(engine *e, preparation work, double start);
void profile_add_compile(engine *e, const program *compiled, double seconds);

#endif
