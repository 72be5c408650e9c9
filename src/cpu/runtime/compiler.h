/* The CPU target: the system's C compiler, run without a shell, making shared objects. */
#ifndef AFC_CPU_RUNTIME_COMPILER_H
#define AFC_CPU_RUNTIME_COMPILER_H

#include "kernel/device.h"

typedef struct cpu_target {
  target target;
  bool has_libmvec;
  _Atomic bool cannot_link_libmvec;
  char fingerprint[33]; /* of the compiler's version and the processor, once it has been asked */
  char hardware[400];
  char compiler[];
} cpu_target;

/* Free the result. */
afc_status cpu_open_target(const char *compiler, target **opened);

afc_status cpu_load(device *d, const binary *b, const char *name, module *m);

#endif
