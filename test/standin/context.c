/* Initialization, devices and contexts, and the checks that open every driver call. */
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_DEVICES = 4, MAX_CONTEXT_DEPTH = 16 };

machine_model machine;
long live_resources[STANDIN_RESOURCES];

static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
static bool initialized, broken, forked, exited;
static struct CUctx_st primary_contexts[MAX_DEVICES];
static _Thread_local CUcontext context_stack[MAX_CONTEXT_DEPTH];
static _Thread_local int context_depth;

CUcontext current_context(void) { return context_depth ? context_stack[context_depth - 1] : NULL; }

CUresult enter_driver(const char *function, call_rule rule) {
  if (forked) /* another thread may have held the lock at the fork */
    return CUDA_ERROR_NOT_INITIALIZED;
  pthread_mutex_lock(&driver_lock);
  if (exited)
    return CUDA_ERROR_DEINITIALIZED;
  if (!initialized)
    return CUDA_ERROR_NOT_INITIALIZED;
  if (rule != NEEDS_INIT && !current_context())
    return CUDA_ERROR_INVALID_CONTEXT;
  if (rule != NEEDS_INIT && broken)
    return CUDA_ERROR_ILLEGAL_ADDRESS;
  if (rule == UNSAFE_IN_CAPTURE)
    TRY(check_unsafe_call());
  return (CUresult)standin_planned_error(function);
}

void leave_driver(const CUresult *entry) {
  (void)entry;
  if (!forked)
    pthread_mutex_unlock(&driver_lock);
}

static void set_flag(bool *flag) {
  pthread_mutex_lock(&driver_lock);
  *flag = true;
  pthread_mutex_unlock(&driver_lock);
}

void standin_break_device(void) { set_flag(&broken); }

long standin_live(standin_resource resource) {
  pthread_mutex_lock(&driver_lock);
  long count = live_resources[resource];
  pthread_mutex_unlock(&driver_lock);
  return count;
}

static void note_fork(void) { forked = true; }

static void note_exit(void) {
  if (!forked)
    set_flag(&exited);
}

static void initialize(void) {
  machine = (machine_model){
      .devices = standin_setting("STANDIN_DEVICES", 1),
      .capability = standin_setting("STANDIN_CAPABILITY", 90),
      .memory = standin_setting("STANDIN_MEMORY", 8L << 30),
      .queue_depth = standin_setting("STANDIN_QUEUE_DEPTH", 1024),
  };
  if (machine.devices > MAX_DEVICES)
    standin_abort("STANDIN_DEVICES is at most %d", MAX_DEVICES);
  for (int device = 0; device < machine.devices; device++)
    primary_contexts[device].device = device;
  pthread_atfork(NULL, NULL, note_fork);
  atexit(note_exit);
  if (machine.devices > 0)
    set_flag(&initialized);
}

CUresult cuInit(unsigned Flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize);
  if (machine.devices <= 0)
    return CUDA_ERROR_NO_DEVICE;
  ENTER(NEEDS_INIT);
  return Flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion) {
  *driverVersion = (int)standin_setting("STANDIN_DRIVER_VERSION", 13000);
  return CUDA_SUCCESS;
}

/* ---- Devices ---- */

static CUresult check_device(CUdevice device) {
  return device >= 0 && device < machine.devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
  ENTER(NEEDS_INIT);
  *count = (int)machine.devices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER(NEEDS_INIT);
  *device = ordinal;
  return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
  ENTER(NEEDS_INIT);
  snprintf(name, (size_t)len, "Host stand-in");
  return check_device(dev);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
  ENTER(NEEDS_INIT);
  *bytes = (size_t)machine.memory;
  return check_device(dev);
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
  ENTER(NEEDS_INIT);
  const struct {
    CUdevice_attribute attribute;
    long value;
  } table[] = {
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 0},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, machine.capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, machine.capability % 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CU_COMPUTEMODE_DEFAULT},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 0},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 1 << 20},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 0},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, standin_setting("STANDIN_MULTIPROCESSORS", 4)},
      {CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0},
  };
  for (size_t row = 0; row < sizeof table / sizeof *table; row++)
    if (table[row].attribute == attrib) {
      *pi = (int)table[row].value;
      return check_device(dev);
    }
  standin_abort("device attribute %d is not modelled", (int)attrib);
}

/* ---- Contexts ---- */

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
  ENTER(NEEDS_INIT);
  TRY(check_device(dev));
  static unsigned long long last_id;
  *pctx = &primary_contexts[dev];
  (*pctx)->id = (*pctx)->id ? (*pctx)->id : ++last_id;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev) {
  ENTER(NEEDS_INIT);
  finish_all_streams();
  primary_contexts[dev].id = 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long *ctxId) {
  ENTER(NEEDS_INIT);
  *ctxId = ctx->id;
  return ctx->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
  ENTER(NEEDS_INIT);
  *pctx = current_context();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
  ENTER(NEEDS_INIT);
  if (!ctx)
    return CUDA_ERROR_INVALID_VALUE;
  if (context_depth == MAX_CONTEXT_DEPTH)
    standin_abort("%d contexts were pushed and none popped", MAX_CONTEXT_DEPTH);
  context_stack[context_depth++] = ctx;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
  ENTER(NEEDS_INIT);
  if (!context_depth)
    return CUDA_ERROR_INVALID_CONTEXT;
  context_depth--;
  if (pctx)
    *pctx = context_stack[context_depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  ENTER(NEEDS_INIT);
  context_depth -= context_depth > 0;
  if (ctx)
    context_stack[context_depth++] = ctx;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  ENTER(NEEDS_CONTEXT);
  for (CUstream stream = all_streams; stream; stream = stream->next)
    if (stream->context == current_context())
      TRY(finish_stream(stream));
  return CUDA_SUCCESS;
}

/* ---- Errors ---- */

static CUresult name_error(CUresult error, const char **name) {
#define ROW(name) \
  { CUDA_##name, "CUDA_" #name }
  static const struct {
    CUresult error;
    const char *name;
  } table[] = {
      ROW(SUCCESS),
      ROW(ERROR_CAPTURED_EVENT),
      ROW(ERROR_DEINITIALIZED),
      ROW(ERROR_ILLEGAL_ADDRESS),
      ROW(ERROR_ILLEGAL_STATE),
      ROW(ERROR_INVALID_CONTEXT),
      ROW(ERROR_INVALID_DEVICE),
      ROW(ERROR_INVALID_HANDLE),
      ROW(ERROR_INVALID_IMAGE),
      ROW(ERROR_INVALID_VALUE),
      ROW(ERROR_LAUNCH_OUT_OF_RESOURCES),
      ROW(ERROR_NOT_FOUND),
      ROW(ERROR_NOT_INITIALIZED),
      ROW(ERROR_NOT_READY),
      ROW(ERROR_NOT_SUPPORTED),
      ROW(ERROR_NO_BINARY_FOR_GPU),
      ROW(ERROR_NO_DEVICE),
      ROW(ERROR_OUT_OF_MEMORY),
      ROW(ERROR_STREAM_CAPTURE_IMPLICIT),
      ROW(ERROR_STREAM_CAPTURE_INVALIDATED),
      ROW(ERROR_STREAM_CAPTURE_ISOLATION),
      ROW(ERROR_STREAM_CAPTURE_UNSUPPORTED),
  };
#undef ROW
  *name = NULL;
  for (size_t row = 0; row < sizeof table / sizeof *table; row++)
    if (table[row].error == error)
      *name = table[row].name;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) { return name_error(error, pStr); }
CUresult cuGetErrorString(CUresult error, const char **pStr) { return name_error(error, pStr); }
