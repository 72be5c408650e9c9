/* Gives arrays their buffers. */
#ifndef AFC_API_STORING_H
#define AFC_API_STORING_H

#include "api/context.h"

afc_status store_nodes(context *c, size_t count, node *const *nodes);

/* A new array whose buffer the caller fills. */
node *store_blank(context *c, afc_dtype dtype, const afc_dims *shape);

/* A new array with a copy of dense data, which `mover` can read. */
node *store_copy(context *c, device *mover, const void *data, afc_dtype dtype,
                 const afc_dims *shape);

/* A new array with the values that `n` has now. `n` stays as it is. */
node *store_snapshot(context *c, node *n);

/* The dense data of a buffer or a dense window. */
const void *stored_address(const node *n);

#endif
