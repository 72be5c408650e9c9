/* Runs a script by calling afc's public functions, so that it records what they would. */
#ifndef AFC_LANGUAGE_MACHINE_H
#define AFC_LANGUAGE_MACHINE_H

#include "language/items.h"

/* The arrays are sound. The handles that it makes, the result among them, are the innermost
 * scope's. */
afc_status machine_run(machine *m, const script *s, const afc_array *arrays, afc_array *result);

void machine_free(machine *m);

#endif
