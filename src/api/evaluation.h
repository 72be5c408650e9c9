/* Reading an array back, for the entry points that print and save. */
#ifndef AFC_API_EVALUATION_H
#define AFC_API_EVALUATION_H

#include "api/context.h"

/* Evaluates, waits, and copies the dense data to the host. */
afc_status download(context *c, node *n, void *out);

#endif
