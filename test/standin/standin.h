/* Controls of the host stand-in for a GPU: a libcuda.so.1 and a libnvrtc.so.13 that run CUDA
 * kernels on the CPU, with a cuBLAS, a cuFFT and a cuDNN. Put their folder in LD_LIBRARY_PATH to
 * use them.
 *
 * Queued work runs as late as the driver's rules allow, so a missing wait gives a wrong answer.
 * These variables are read once:
 *
 *   STANDIN_DEVICES         how many devices there are: 0 to 4 (default 1)
 *   STANDIN_CAPABILITY      their compute capability (default 90)
 *   STANDIN_MEMORY          their bytes of memory (default 8 GiB)
 *   STANDIN_MULTIPROCESSORS how many each claims to have (default 4, too few for clusters)
 *   STANDIN_DRIVER_VERSION  as cuDriverGetVersion gives it (default 13000)
 *   STANDIN_NVRTC_VERSION   1200 makes NVRTC claim to be 12.0
 *   STANDIN_QUEUE_DEPTH     how much work a stream may hold back (default 1024; 0 runs it at once)
 *   STANDIN_KEEP            1: keep each kernel's source and object, with line numbers, in $TMPDIR
 *
 * The functions below are in libcuda.so.1. They name driver and NVRTC functions by their symbols,
 * such as "cuMemAlloc_v2" or "nvrtcCompileProgram". */
#ifndef AFC_TEST_STANDIN_H
#define AFC_TEST_STANDIN_H

#include <stdbool.h>

/* Makes `count` calls of `function` return `error`, starting with the n-th from now (1 is the
 * next). This replaces any earlier plan; a count of 0 cancels it. */
void standin_fail(const char *function, long nth, long count, int error);
/* Whether the last plan has made a call fail. */
bool standin_has_failed(void);
/* Every later call that needs a context returns CUDA_ERROR_ILLEGAL_ADDRESS, as after a crash. */
void standin_break_device(void);

typedef enum standin_resource {
  STANDIN_ALLOCATIONS,
  STANDIN_STREAMS,
  STANDIN_EVENTS,
  STANDIN_MODULES,
  STANDIN_GRAPHS,
  STANDIN_RESOURCES,
} standin_resource;
/* How many of these exist now, for finding leaks. */
long standin_live(standin_resource resource);

#endif
