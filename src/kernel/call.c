#include "kernel/call.h"

#include <stdlib.h>

#include "core/error.h"
#include "kernel/device.h"

afc_status call_workspace(call_memory *m, int64_t bytes, void **address) {
  afc_status status = bytes ? pool_acquire(m->pool, bytes, &m->workspace) : AFC_OK;
  *address = m->workspace ? m->workspace->address : NULL;
  if (m->workspace)
    m->workspace->pinned = m->is_captured;
  return status;
}

const void *scalar_one(afc_dtype dtype) {
  static const _Alignas(16) double wide[2] = {1};
  static const _Alignas(16) float narrow[2] = {1};
  return part_dtype(dtype) == AFC_F64 ? (const void *)wide : narrow;
}

const void *scalar_zero(void) {
  static const _Alignas(16) double zero[2];
  return zero;
}

void *library_state_of(device *d, int which, size_t bytes,
                       void (*close)(device *, library_state *)) {
  library_state **state = &d->library_states[which];
  if (!*state && (*state = calloc(1, bytes)))
    (*state)->close = close;
  if (!*state)
    (void)fail_out_of_memory();
  return *state;
}
