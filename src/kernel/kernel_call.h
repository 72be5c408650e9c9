/* A call that is no library's, but a kernel of afc's own with a fixed source. It is planned like a
 * call, and compiled and launched like any kernel. */
#ifndef AFC_KERNEL_KERNEL_CALL_H
#define AFC_KERNEL_KERNEL_CALL_H

#include "kernel/call.h"
#include "kernel/target.h"

/* Its settings start with the constants, on which the source and so the plan depend. The rest are
 * bound at each run, and the first of those is the number of blocks. The kernel's arguments are the
 * direction, the addresses of the inputs and of the result, and that rest. */
typedef struct kernel_call {
  library_call call; /* with no `run` */
  int constant_words;
  void (*generate)(const target *, const void *constants, program *, tiling *);
} kernel_call;

/* NULL if it is a library's. */
static inline const kernel_call *as_kernel_call(const library_call *call) {
  return call->run ? NULL : (const kernel_call *)call;
}

static inline int call_constant_words(const library_call *call) {
  return as_kernel_call(call) ? as_kernel_call(call)->constant_words : 0;
}

#endif
