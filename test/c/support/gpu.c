/* Opens the CUDA driver, and makes streams and gates with it. */
#include "gpu.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

enum { GATE_SECONDS = 10 };

void *driver_symbol(const char *name) {
  static void *library;
  if (!library)
    library = dlopen("libcuda.so.1", RTLD_NOW);
  return library ? dlsym(library, name) : NULL;
}

const driver_functions *driver(void) {
  static driver_functions functions;
#define LOAD_FUNCTION(name, ...) assert_non_null(functions.name = driver_symbol(#name));
  if (!functions.cuCtxGetCurrent) {
    DRIVER_FUNCTIONS(LOAD_FUNCTION)
  }
  return &functions;
}

void enter_cuda(void) {
  static void *primary;
  if (!primary) {
    int device = (int)strtol(afc_device(context) + strlen("cuda:"), NULL, 10);
    assert_int_equal(driver()->cuDevicePrimaryCtxRetain(&primary, device), 0);
  }
  assert_int_equal(driver()->cuCtxPushCurrent_v2(primary), 0);
}

void leave_cuda(place at, int result) {
  void *popped;
  driver()->cuCtxPopCurrent_v2(&popped);
  if (result)
    fail_at(at, "CUDA error %d", result);
}

static void destroy_stream(void *stream) { CUDA(cuStreamDestroy_v2(stream)); }

void *new_stream(void) {
  void *stream = NULL;
  CUDA(cuStreamCreate(&stream, STREAM_NON_BLOCKING));
  at_test_end(destroy_stream, stream);
  return stream;
}

/* ---- Gates ---- */

typedef struct gate {
  sem_t opened;
  atomic_bool gave_up;
} gate;
static gate *last_gate;

static void wait_at_gate(void *argument) {
  gate *g = argument;
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += GATE_SECONDS;
  g->gave_up = sem_timedwait(&g->opened, &deadline) != 0;
}

void close_gate(void *stream) {
  last_gate = temporary(sizeof *last_gate);
  sem_init(&last_gate->opened, 0, 0);
  CUDA(cuLaunchHostFunc(stream, wait_at_gate, last_gate));
}

void open_gate(void) {
  if (last_gate->gave_up)
    fail_at(HERE, "the host waited for the stream");
  sem_post(&last_gate->opened);
}
