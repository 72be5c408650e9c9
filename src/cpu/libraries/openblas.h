/* Shares OpenBLAS, whose number of threads is one setting for the whole process. */
#ifndef AFC_CPU_LIBRARIES_OPENBLAS_H
#define AFC_CPU_LIBRARIES_OPENBLAS_H

#include "cpu/libraries/libraries.h"

// clang-format off
#define OPENBLAS_LIBRARY(table, ...) \
  {"OpenBLAS", "libopenblas0", "libopenblas.so.0", NULL, SYMBOLS(__VA_ARGS__), .functions = &(table)}
// clang-format on
#define BLAS_NAMES(stem) "s" stem "_", "d" stem "_", "c" stem "_", "z" stem "_"

enum { MAX_OPENBLAS_CALLERS = 64 }; /* Debian's build has buffers for so many threads */

/* Between these OpenBLAS has so many threads, and afterwards the host program's number again.
 * Callers that want the same number overlap, and others wait. With 1, any of afc's threads may call
 * it, and its own, which would spin after a call, stay asleep. */
afc_status openblas_enter(int threads);
void openblas_leave(void);

#endif
