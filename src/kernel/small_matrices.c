#include "kernel/small_matrices.h"

#include "core/error.h"

static afc_status refuse(device *d, const void *settings, call_memory *m) {
  (void)d;
  (void)settings;
  (void)m;
  return fail_internally("a call on %s has not become a kernel", "small matrices");
}

const library_call *small_call_for(small_routine r, afc_dtype work) {
#define CALL(routine, dtype) \
  { {"small matrices", .run = refuse}, routine, dtype }
#define CALLS(routine) {CALL(routine, AFC_F32), CALL(routine, AFC_F64)},
  static const small_call calls[][2] = {SMALL_ROUTINES(CALLS)};
  return &calls[r][work == AFC_F64].call;
}

const small_call *as_small_call(const library_call *call) {
  return call->run == refuse ? (const small_call *)call : NULL;
}
