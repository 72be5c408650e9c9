/* Finds whether a loop's step is a stencil, and writes it with taps. See kernel/stencil.h. */
#ifndef AFC_JIT_SCHEDULE_TAPS_H
#define AFC_JIT_SCHEDULE_TAPS_H

#include "kernel/stencil.h"

/* The stencil comes with its grid, and with each field's dtype and arrays. This drops the
 * coefficients that are read from afar, fills in the rest, and writes the step into the builder.
 * `*tapped` stays NULL if a carried array is read from afar. */
afc_status write_with_taps(const kernel *step, stencil *s, kernel_builder *builder,
                           const kernel **tapped);

#endif
