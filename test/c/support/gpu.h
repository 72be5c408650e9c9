/* The CUDA driver, as a program that uses afc beside its own CUDA code would call it. It is opened
 * at run time and declared here, so the tests build without a CUDA toolkit. */
#ifndef AFC_TEST_GPU_H
#define AFC_TEST_GPU_H

#include "test.h"

enum { STREAM_NON_BLOCKING = 1, STREAM_PER_THREAD = 2, CAPTURE_MODE_GLOBAL = 0 };

/* Handles and device pointers are void pointers; each function returns 0 on success. */
#define DRIVER_FUNCTIONS(X)                                                                \
  X(cuCtxGetCurrent, void **context)                                                       \
  X(cuCtxPopCurrent_v2, void **context)                                                    \
  X(cuCtxPushCurrent_v2, void *context)                                                    \
  X(cuDevicePrimaryCtxReset_v2, int device)                                                \
  X(cuDevicePrimaryCtxRetain, void **context, int device)                                  \
  X(cuGraphDestroy, void *graph)                                                           \
  X(cuGraphExecDestroy, void *executable)                                                  \
  X(cuGraphInstantiateWithFlags, void **executable, void *graph, unsigned long long flags) \
  X(cuGraphLaunch, void *executable, void *stream)                                         \
  X(cuLaunchHostFunc, void *stream, void (*function)(void *), void *argument)              \
  X(cuMemAlloc_v2, void **memory, size_t bytes)                                            \
  X(cuMemAllocHost_v2, void **memory, size_t bytes)                                        \
  X(cuMemFree_v2, void *memory)                                                            \
  X(cuMemFreeHost, void *memory)                                                           \
  X(cuMemcpyAsync, void *to, const void *from, size_t bytes, void *stream)                 \
  X(cuStreamBeginCapture_v2, void *stream, int mode)                                       \
  X(cuStreamCreate, void **stream, unsigned flags)                                         \
  X(cuStreamDestroy_v2, void *stream)                                                      \
  X(cuStreamEndCapture, void *stream, void **graph)                                        \
  X(cuStreamSynchronize, void *stream)

typedef struct driver_functions {
#define DECLARE_FUNCTION(name, ...) int (*name)(__VA_ARGS__);
  DRIVER_FUNCTIONS(DECLARE_FUNCTION)
} driver_functions;
const driver_functions *driver(void);

/* Calls the driver and checks the result. The primary context of the test's device is current only
 * during the call, so afc never finds it ready. */
#define CUDA(call) (enter_cuda(), leave_cuda(HERE, driver()->call))
void enter_cuda(void);
void leave_cuda(place at, int result);

void *new_stream(void); /* until the test ends */

/* Holds up all later work on a stream until open_gate, which fails if the host had to wait for that
 * work in between. Compiling and allocating may wait, so run the same calls once before. */
void close_gate(void *stream);
void open_gate(void);

/* A function of test/standin/standin.h; NULL if the driver is not the stand-in. */
#define STANDIN(name) ((__typeof__(&standin_##name))driver_symbol("standin_" #name))
void *driver_symbol(const char *name);

#endif
