/* Reads compiled kernels back, to see that the compiler kept the operations that are timed. */
#ifndef BENCH_SASS_H
#define BENCH_SASS_H

#include "harness/gpu.h"

#include <stdbool.h>

/* The listing, for the caller to free. NULL if cuobjdump is not on the PATH. */
char *disassemble(cubin code);

/* Whether the kernel has `steps` times the instructions that a case of cases.cu asks for. */
bool has_instructions(const char *listing, const char *kernel, const char *wanted, int steps);

#endif
