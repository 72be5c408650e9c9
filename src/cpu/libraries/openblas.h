/* Calls afc's private copy of OpenBLAS, whichever of its builds is installed. */
#ifndef AFC_CPU_LIBRARIES_OPENBLAS_H
#define AFC_CPU_LIBRARIES_OPENBLAS_H

#include "cpu/libraries/libraries.h"

extern struct private_library private_openblas;

// clang-format off
#define OPENBLAS_LIBRARY(table, ...) \
  {"OpenBLAS", "libopenblas0", "libopenblas.so.0", NULL, SYMBOLS(__VA_ARGS__), \
   .functions = &(table), .copy = &private_openblas}
// clang-format on
#define BLAS_NAMES(stem) "s" stem "_", "d" stem "_", "c" stem "_", "z" stem "_"

enum { MAX_OPENBLAS_CALLERS = 64 }; /* Debian's build has buffers for so many threads */

/* As cpu_run, for tasks that call OpenBLAS, which must be open. Each call is shared among `threads`
 * of OpenBLAS's own, in the build that has them. With 1 those stay asleep, and do not spin after
 * it. Fewer tasks run side by side if memory is short, and one at a time in the serial build. */
afc_status openblas_run(device *d, task_function *function, const void *arguments, int64_t tasks,
                        int threads);

#endif
