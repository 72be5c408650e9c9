#include "cuda/runtime/device.h"

#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"
#include "core/process.h"
#include "cuda/backend.h"
#include "cuda/generate/skeleton.h"
#include "cuda/libraries/libraries.h"
#include "cuda/runtime/mover.h"
#include "cuda/runtime/replays.h"
#include "cuda/runtime/staging.h"

static afc_status sync_stream(device *base) {
  cuda_device *d = (cuda_device *)base;
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, true));
  return guard_end(&guard, driver.cuStreamSynchronize(d->stream), "finish the queued work");
}

static void close_device(device *base) {
  cuda_device *d = (cuda_device *)base;
  staging_close(d);
  context_guard guard;
  if (guard_begin(&guard, d->gpu, true) == AFC_OK) {
    if (d->scratch)
      driver.cuMemFreeHost(d->scratch);
    if (base->alarm)
      driver.cuMemFreeHost((void *)base->alarm);
    if (base->error_words)
      driver.cuMemFree((uintptr_t)base->error_words);
    if (d->handover)
      driver.cuEventDestroy(d->handover);
    guard_end(&guard, d->own_stream ? driver.cuStreamDestroy(d->own_stream) : CUDA_SUCCESS,
              "close");
  }
  free(d);
}

static void unload(module *m) {
  context_guard guard;
  if (guard_begin(&guard, m->owner, true) == AFC_OK)
    guard_end(&guard, driver.cuModuleUnload(m->handle), "unload a kernel");
}

static afc_status load(device *base, const binary *b, const char *name, module *m) {
  cuda_device *d = (cuda_device *)base;
  context_guard guard;
  CUmodule handle = NULL;
  CUfunction function = NULL;
  TRY(guard_begin(&guard, d->gpu, true));
  CUresult result = driver.cuModuleLoadData(&handle, b->bytes);
  if (THEN(result, cuModuleGetFunction(&function, handle, name)) != CUDA_SUCCESS && handle)
    driver.cuModuleUnload(handle);
  *m = (module){handle, function, d->gpu, unload};
  return guard_end(&guard, result, "load a kernel");
}

void choose_direction(cuda_device *d, const launch *l, uint64_t *arguments) {
  d->goes_backwards ^= !l->merges && l->index_bits; /* the mover has no direction */
  arguments[BACKWARDS_WORD] = d->goes_backwards;
}

static afc_status launch_kernel(device *base, const launch *l, uint64_t *arguments) {
  cuda_device *d = (cuda_device *)base;
  const gpu_tiling *g = (const gpu_tiling *)l->tiling;
  choose_direction(d, l, arguments);
  CUlaunchAttribute attributes[2];
  CUlaunchConfig config = {(unsigned)l->blocks,        1,         1,
                           (unsigned)g->threads,       1,         1,
                           (unsigned)g->dynamic_bytes, d->stream, .attrs = attributes};
  if (d->gpu->overlaps_launches) /* every kernel begins by waiting for the one before it */
    attributes[config.numAttrs++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                            .value.programmaticStreamSerializationAllowed = 1};
  if (g->cluster_blocks > 1)
    attributes[config.numAttrs++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                            .value.clusterDim = {(unsigned)g->cluster_blocks, 1, 1}};
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, false));
  CUresult result = CUDA_SUCCESS;
  CUfunction function = l->module->function;
  if (g->shared_bytes + g->dynamic_bytes > MAX_SHARED_BYTES) /* the same for all host threads */
    THEN(result, cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    d->gpu->target.gpu.dynamic_bytes));
  THEN(result, cuLaunchKernelEx(&config, function, (void *[]){arguments}, NULL));
  return guard_end(&guard, result, "launch a kernel");
}

static afc_status queue_copy(device *base, void *to, const void *from, size_t bytes) {
  cuda_device *d = (cuda_device *)base;
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, false));
  return guard_end(&guard, driver.cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, d->stream),
                   "copy an array");
}

static afc_status queue_clear(device *base, void *to, size_t bytes) {
  cuda_device *d = (cuda_device *)base;
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, false));
  return guard_end(&guard, driver.cuMemsetD8Async((uintptr_t)to, 0, bytes, d->stream),
                   "clear memory");
}

static afc_status set_mark(device *base, time_mark *mark) {
  cuda_device *d = (cuda_device *)base;
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, true));
  CUevent event = mark->event;
  CUresult result = event ? CUDA_SUCCESS : driver.cuEventCreate(&event, CU_EVENT_DEFAULT);
  mark->event = event;
  return guard_end(&guard, THEN(result, cuEventRecord(event, d->stream)), "note the time");
}

static afc_status time_between(device *base, time_mark start, time_mark end, double *seconds) {
  context_guard guard;
  float milliseconds = 0;
  TRY(guard_begin(&guard, ((cuda_device *)base)->gpu, true));
  CUresult result = driver.cuEventSynchronize(end.event);
  THEN(result, cuEventElapsedTime(&milliseconds, start.event, end.event));
  *seconds = milliseconds / 1e3;
  return guard_end(&guard, result, "read the time");
}

static afc_status ask_if_capturing(cuda_device *d, CUstream stream, bool *capturing) {
  context_guard guard;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  TRY(guard_begin(&guard, d->gpu, false));
  CUresult result = driver.cuStreamIsCapturing(stream, &status);
  *capturing = status != CU_STREAM_CAPTURE_STATUS_NONE;
  return guard_end(&guard, result, "use the stream");
}

/* A number for this thread. Unlike a pthread_t, it is never used again. */
static uint64_t thread_number(void) {
  static _Atomic uint64_t threads;
  static _Thread_local uint64_t number;
  return number ? number : (number = ++threads);
}

/* cudaStreamPerThread is another stream in each thread, and no thread can name another's. So when
 * the context moves to another thread, this waits for the whole GPU. */
static afc_status follow_thread(cuda_device *d) {
  if (d->stream != CU_STREAM_PER_THREAD || d->thread == thread_number())
    return AFC_OK;
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, true));
  TRY(guard_end(&guard, driver.cuCtxSynchronize(), "wait for the stream of another thread"));
  d->thread = thread_number();
  return AFC_OK;
}

/* Every entry asks this before it queues work. */
static afc_status is_capturing(device *base, bool *capturing) {
  cuda_device *d = (cuda_device *)base;
  *capturing = false;
  TRY(follow_thread(d));
  return d->is_stream_shared ? ask_if_capturing(d, d->stream, capturing) : gpu_check(d->gpu);
}

static afc_status set_stream(device *base, void *stream) {
  cuda_device *d = (cuda_device *)base;
  if (stream == d->stream)
    return gpu_check(d->gpu);
  bool old_is_capturing, new_is_capturing;
  TRY(is_capturing(base, &old_is_capturing));
  TRY(ask_if_capturing(d, stream, &new_is_capturing));
  if (old_is_capturing || new_is_capturing)
    return fail(AFC_ERROR_DEVICE,
                "a change of stream cannot be captured; set the stream before the "
                "capture begins, and leave it after the capture ends");
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, true));
  CUresult result = driver.cuEventRecord(d->handover, stream); /* only within one CUDA context */
  if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_CONTEXT) {
    guard_leave(&guard);
    return fail(AFC_ERROR_ARGUMENT,
                "the stream belongs to another GPU or CUDA context than the primary one of %s",
                base->name);
  }
  THEN(result, cuEventRecord(d->handover, d->stream));
  TRY(guard_end(&guard, THEN(result, cuStreamWaitEvent(stream, d->handover, 0)),
                "change the stream"));
  d->stream = stream;
  d->thread = thread_number();
  d->is_stream_shared = true;
  return AFC_OK;
}

static void *get_stream(device *base) {
  cuda_device *d = (cuda_device *)base;
  d->is_stream_shared = true;
  return d->stream;
}

static afc_status check_address(device *base, const void *address) {
  cuda_device *d = (cuda_device *)base;
  unsigned type = 0, is_managed = 0;
  int ordinal = 0;
  CUdeviceptr mapped = 0;
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
  void *answers[] = {&type, &is_managed, &ordinal, &mapped};
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, true));
  TRY(guard_end(&guard, driver.cuPointerGetAttributes(4, attributes, answers, (uintptr_t)address),
                "identify the pointer"));
  if (type == CU_MEMORYTYPE_DEVICE && !is_managed && ordinal != base->ordinal)
    return fail(AFC_ERROR_ARGUMENT, "%p is on cuda:%d, not on %s", address, ordinal, base->name);
  if (type == 0 || mapped != (uintptr_t)address)
    return fail(AFC_ERROR_ARGUMENT,
                "the GPU cannot read %p: it is not device, managed or pinned host memory; "
                "afc_from_host copies ordinary host memory",
                address);
  return AFC_OK;
}

static afc_status place_fence(device *base, void **fence) {
  cuda_device *d = (cuda_device *)base;
  context_guard guard;
  CUevent event = NULL;
  TRY(follow_thread(d));
  TRY(guard_begin(&guard, d->gpu, true));
  CUresult result = driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  if (THEN(result, cuEventRecord(event, d->stream)) == CUDA_SUCCESS)
    *fence = event;
  else if (event)
    driver.cuEventDestroy(event);
  return guard_end(&guard, result, "record an event");
}

static bool has_passed(device *base, void *fence) {
  context_guard guard;
  if (guard_begin(&guard, ((cuda_device *)base)->gpu, true) != AFC_OK)
    return false;
  CUresult result = driver.cuEventQuery(fence);
  guard_end(&guard, result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result, "query an event");
  return result == CUDA_SUCCESS;
}

static void remove_fence(device *base, void *fence) {
  context_guard guard;
  if (guard_begin(&guard, ((cuda_device *)base)->gpu, true) == AFC_OK)
    guard_end(&guard, driver.cuEventDestroy(fence), "destroy an event");
}

static afc_status pinned_scratch(device *base, char **memory) {
  cuda_device *d = (cuda_device *)base;
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, true));
  CUresult result = d->scratch ? CUDA_SUCCESS : driver.cuMemAllocHost(&d->scratch, PINNED_BYTES);
  *memory = d->scratch;
  return guard_end(&guard, result, "pin host memory");
}

static afc_status make_current(device *base, bool is_current) {
  gpu *g = ((cuda_device *)base)->gpu;
  CUresult result =
      is_current ? driver.cuCtxPushCurrent(g->context) : driver.cuCtxPopCurrent(&(CUcontext){0});
  return guard_end(&(context_guard){.gpu = g}, result, "switch contexts");
}

static const device_methods methods = {close_device, load,         launch_kernel,       queue_copy,
                                       queue_clear,  cuda_copy,    cuda_transfer,       sync_stream,
                                       set_mark,     time_between, cuda_describe_mover, NULL};
static const stream_methods streams = {
    set_stream,   get_stream,   is_capturing,     check_address, place_fence,
    has_passed,   remove_fence, pinned_scratch,   make_current,  nvtxRangePushA,
    nvtxRangePop, cuda_replay,  cuda_replay_until};

/* The stream is an ordinary one, so it is ordered with the caller's work on the default stream. */
static afc_status create_stream(cuda_device *d) {
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, true));
  CUresult result = driver.cuStreamCreate(&d->own_stream, CU_STREAM_DEFAULT);
  THEN(result, cuEventCreate(&d->handover, CU_EVENT_DISABLE_TIMING));
  d->stream = d->own_stream;
  return guard_end(&guard, result, "create a stream");
}

/* Made when the device opens, since the first check may come during a capture. */
static afc_status create_error_words(cuda_device *d) {
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, true));
  CUdeviceptr words = 0;
  void *alarm = NULL;
  CUresult result = driver.cuMemAlloc(&words, ERROR_WORDS * sizeof(uint64_t));
  THEN(result, cuMemsetD8Async(words, 0, ERROR_WORDS * sizeof(uint64_t), d->stream));
  if (THEN(result, cuMemAllocHost(&alarm, sizeof(int))) == CUDA_SUCCESS)
    *(int *)alarm = 0;
  d->device.error_words = (uint64_t *)words;
  d->device.alarm = alarm;
  return guard_end(&guard, result, "allocate the error words");
}

static afc_status open_ordinal(int ordinal, cache_test *is_cached, device **opened) {
  gpu *g;
  TRY(gpu_open(ordinal, is_cached, &g));
  cuda_device *d = malloc(sizeof *d);
  if (!d)
    return fail_out_of_memory();
  *d = (cuda_device){{&methods,
                      &streams,
                      {&cublas_products, &cufft_transforms, &cusolver_factorizations,
                       &cudnn_convolutions, &cudnn_attention},
                      .target = &g->target.gpu.target,
                      &g->memory,
                      ordinal,
                      (int)min64(process_cores(), MAX_THREADS)},
                     .gpu = g,
                     .can_replay = can_replay(g)};
  snprintf(d->device.name, sizeof d->device.name, "cuda:%hu", (unsigned short)ordinal);
  snprintf(d->device.description, sizeof d->device.description, "%s", g->description);
  afc_status status = create_stream(d);
  status = status == AFC_OK ? create_error_words(d) : status;
  if (status == AFC_OK)
    *opened = &d->device;
  else
    close_device(&d->device);
  return status;
}

afc_status cuda_count(int *count) { return gpu_count(count); }

afc_status cuda_open(int ordinal, cache_test *is_cached, device **opened) {
  int count;
  TRY(gpu_count(&count));
  if (count == 0 || ordinal >= count)
    return fail(AFC_ERROR_DEVICE, "there is no such GPU: the driver sees %d", count);
  if (ordinal != FIRST_USABLE_GPU)
    return open_ordinal(ordinal, is_cached, opened);
  afc_status status = AFC_ERROR_DEVICE;
  for (ordinal = 0; ordinal < count && status != AFC_OK; ordinal++)
    status = open_ordinal(ordinal, is_cached, opened);
  return status;
}
