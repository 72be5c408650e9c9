/* Calls the CUDA driver and NVRTC through dlopen. Each call site spells its function's parameters,
 * since the toolkit's headers may be missing; handles and device addresses are pointer-sized. */
#include "gpu.h"

#include "die.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum attribute {
  CLOCK_KHZ = 13,
  MULTIPROCESSORS = 16,
  MEMORY_CLOCK_KHZ = 36,
  MEMORY_BUS_BITS = 37,
  L2_BYTES = 38,
  CAPABILITY_MAJOR = 75,
  CAPABILITY_MINOR = 76,
};
enum { STREAM_NON_BLOCKING = 1 };

void *library_symbol(void *library, const char *name) {
  void *symbol = dlsym(library, name);
  if (!symbol)
    die("%s", dlerror());
  return symbol;
}

void *gpu_toolkit_library(const char *name) {
  static const char *const folders[] = {"", "/usr/local/cuda/lib64/"};
  for (int version = 13; version >= 11; version--)
    for (int i = 0; i < 2; i++) {
      char path[100];
      snprintf(path, sizeof path, "%slib%s.so.%d", folders[i], name, version);
      void *library = dlopen(path, RTLD_LAZY);
      if (library)
        return library;
    }
  return NULL;
}

static void *driver(void) {
  void *library = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!library)
    die("%s", dlerror());
  return library;
}

static void *nvrtc(void) {
  void *library = gpu_toolkit_library("nvrtc");
  if (!library)
    die("cannot load NVRTC (libnvrtc.so.13 or libnvrtc.so.12)");
  return library;
}

static _Noreturn void driver_failed(const char *name, int code) {
  int (*describe)(int, const char **) = library_symbol(driver(), "cuGetErrorString");
  const char *text;
  die("%s: %s", name, describe(code, &text) == 0 ? text : "unknown error");
}

static _Noreturn void nvrtc_failed(const char *name, int code) {
  const char *(*describe)(int) = library_symbol(nvrtc(), "nvrtcGetErrorString");
  die("%s: %s", name, describe(code));
}

#define CALL(library, name, parameters, ...)       \
  do {                                             \
    static int(*function) parameters;              \
    if (!function)                                 \
      function = library_symbol(library(), #name); \
    int status = function(__VA_ARGS__);            \
    if (status != 0)                               \
      library##_failed(#name, status);             \
  } while (0)

static int attribute(int device, enum attribute which) {
  int value;
  CALL(driver, cuDeviceGetAttribute, (int *, int, int), &value, which, device);
  return value;
}

gpu_facts gpu_open(int ordinal) {
  int device;
  void *context;
  size_t free_bytes, total_bytes;
  CALL(driver, cuInit, (unsigned), 0);
  CALL(driver, cuDeviceGet, (int *, int), &device, ordinal);
  CALL(driver, cuDevicePrimaryCtxRetain, (void **, int), &context, device);
  CALL(driver, cuCtxSetCurrent, (void *), context);
  CALL(driver, cuMemGetInfo_v2, (size_t *, size_t *), &free_bytes, &total_bytes);
  int multiprocessors = attribute(device, MULTIPROCESSORS);
  double transfers_per_second = 2e3 * attribute(device, MEMORY_CLOCK_KHZ); /* on both edges */
  return (gpu_facts){
      .architecture =
          10 * attribute(device, CAPABILITY_MAJOR) + attribute(device, CAPABILITY_MINOR),
      .multiprocessors = multiprocessors,
      .memory_bytes = free_bytes,
      .l2_bytes = attribute(device, L2_BYTES),
      .bytes_per_second = transfers_per_second * attribute(device, MEMORY_BUS_BITS) / 8,
      .operations_per_second =
          1e3 * attribute(device, CLOCK_KHZ) * multiprocessors * GPU_OPERATIONS_PER_CLOCK,
  };
}

static char *allocate_text(size_t size) {
  char *text = calloc(size + 1, 1);
  if (!text)
    die("out of memory");
  return text;
}

cubin gpu_compile(const char *source, const char *definition, int architecture) {
  char target[40];
  snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
  /* Without contraction, as in afc, results can be checked against the host's to the last bits. */
  const char *options[] = {target, "--fmad=false", definition};
  void *program;
  CALL(nvrtc, nvrtcCreateProgram, (void **, const char *, const char *, int, void *, void *),
       &program, source, "native.cu", 0, NULL, NULL);
  int (*compile)(void *, int, const char **) = library_symbol(nvrtc(), "nvrtcCompileProgram");
  size_t size;
  if (compile(program, definition ? 3 : 2, options) != 0) {
    CALL(nvrtc, nvrtcGetProgramLogSize, (void *, size_t *), program, &size);
    char *log = allocate_text(size);
    CALL(nvrtc, nvrtcGetProgramLog, (void *, char *), program, log);
    die("a hand-written kernel does not compile:\n%s", log);
  }
  CALL(nvrtc, nvrtcGetCUBINSize, (void *, size_t *), program, &size);
  cubin code = {allocate_text(size), size};
  CALL(nvrtc, nvrtcGetCUBIN, (void *, char *), program, code.data);
  CALL(nvrtc, nvrtcDestroyProgram, (void **), &program);
  return code;
}

void *gpu_load(cubin code) {
  void *module;
  CALL(driver, cuModuleLoadData, (void **, const void *), &module, code.data);
  return module;
}

void *gpu_build(const char *source, const char *definition, int architecture) {
  cubin code = gpu_compile(source, definition, architecture);
  void *module = gpu_load(code);
  free(code.data);
  return module;
}

void *gpu_kernel(void *module, const char *name) {
  void *kernel;
  CALL(driver, cuModuleGetFunction, (void **, void *, const char *), &kernel, module, name);
  return kernel;
}

void gpu_launch(void *kernel, size_t blocks, int threads, void *argument, void *stream) {
  CALL(driver, cuLaunchKernel,
       (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
        void **, void **),
       kernel, blocks, 1, 1, threads, 1, 1, 0, stream, argument ? &argument : NULL, NULL);
}

void *gpu_allocate(size_t bytes) {
  void *memory;
  CALL(driver, cuMemAlloc_v2, (void **, size_t), &memory, bytes);
  return memory;
}

void gpu_free(void *memory) { CALL(driver, cuMemFree_v2, (void *), memory); }

void gpu_copy(void *to, const void *from, size_t bytes, void *stream) {
  CALL(driver, cuMemcpyDtoDAsync_v2, (void *, const void *, size_t, void *), to, from, bytes,
       stream);
}

void gpu_fill(void *to, unsigned char byte, size_t bytes, void *stream) {
  CALL(driver, cuMemsetD8Async, (void *, unsigned char, size_t, void *), to, byte, bytes, stream);
}

void gpu_download(void *to, const void *from, size_t bytes, void *stream) {
  CALL(driver, cuMemcpyDtoHAsync_v2, (void *, const void *, size_t, void *), to, from, bytes,
       stream);
  gpu_wait(stream);
}

void *gpu_create_stream(void) {
  void *stream;
  CALL(driver, cuStreamCreate, (void **, unsigned), &stream, STREAM_NON_BLOCKING);
  return stream;
}

void gpu_destroy_stream(void *stream) { CALL(driver, cuStreamDestroy_v2, (void *), stream); }

void gpu_wait(void *stream) { CALL(driver, cuStreamSynchronize, (void *), stream); }
