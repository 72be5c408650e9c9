/* Makes a context's device compile and run nothing, so that kernels can be counted in a moment. */
#ifndef AFC_TEST_IDLE_DEVICE_H
#define AFC_TEST_IDLE_DEVICE_H

#include <afc/afc.h>

/* The context then shares no kernel with an earlier one. It must have no disk cache. */
void make_device_idle(afc_context *opened);

/* How many kernels it had compiled at its first launch since this was last 0. */
extern int64_t compiles_at_first_launch;

#endif
