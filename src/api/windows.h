/* The caller's memory as arrays. */
#ifndef AFC_API_WINDOWS_H
#define AFC_API_WINDOWS_H

#include "api/context.h"

/* Checks the layout, and that the device can reach the memory. Strides count bytes, or are NULL. */
node *wrap_memory(context *c, const window *memory, afc_dtype dtype, const afc_dims *shape,
                  const int64_t *byte_strides);

#endif
