/* Reading an array back, for the entry points that print and save. */
#ifndef AFC_API_EVALUATION_H
#define AFC_API_EVALUATION_H

#include "api/context.h"

/* A new reference to the array's values as dense data: itself, or a snapshot of a strided window.
 */
node *dense_form(context *c, node *n);

/* Evaluates, waits, and copies the dense data to the host. */
afc_status download(context *c, node *n, void *out);

#endif
