/* Modules and launches. A module is a shared object made by the stand-in NVRTC. */
#include "driver.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BLOCK_THREADS = 1024, USUAL_SHARED_BYTES = 48 << 10 };

struct CUfunc_st {
  standin_kernel *code;
  unsigned long long context_id;
  unsigned shared_bytes; /* that a launch may ask for */
};

struct CUmod_st {
  void *library;
  struct CUfunc_st function;
};

/* A cubin runs on its own architecture and on later minor versions of it. */
static CUresult check_image(const standin_image *image) {
  if (image->magic != STANDIN_IMAGE_MAGIC ||
      image->nvrtc_major > standin_setting("STANDIN_DRIVER_VERSION", 13000) / 1000)
    return CUDA_ERROR_INVALID_IMAGE;
  if (image->architecture / 10 != machine.capability / 10 ||
      image->architecture > machine.capability)
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  ENTER(UNSAFE_IN_CAPTURE);
  standin_image header;
  memcpy(&header, image, sizeof header);
  TRY(check_image(&header));
  char path[PATH_MAX];
  standin_write_temporary(path, (const char *)image + sizeof header, header.object_bytes);
  void *library = dlopen(path, RTLD_NOW);
  standin_remove_temporary(path);
  standin_kernel *code = library ? dlsym(library, "standin_exported") : NULL;
  if (!code)
    standin_abort("cannot load a kernel: %s", dlerror());
  *module = standin_allocate(sizeof **module);
  **module = (struct CUmod_st){library, {code, current_context()->id, USUAL_SHARED_BYTES}};
  live_resources[STANDIN_MODULES]++;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
  ENTER(UNSAFE_IN_CAPTURE);
  finish_all_streams(); /* as the real driver does */
  dlclose(hmod->library);
  free(hmod);
  live_resources[STANDIN_MODULES]--;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
  ENTER(NEEDS_CONTEXT);
  if (strcmp(name, hmod->function.code->name) != 0)
    return CUDA_ERROR_NOT_FOUND;
  *hfunc = &hmod->function;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value) {
  ENTER(NEEDS_CONTEXT);
  if (attrib != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return CUDA_ERROR_NOT_SUPPORTED;
  hfunc->shared_bytes = (unsigned)value;
  return CUDA_SUCCESS;
}

static CUresult read_config(const CUlaunchConfig *config, const standin_kernel *code,
                            grid_size *size) {
  if (config->gridDimY != 1 || config->gridDimZ != 1 || config->blockDimY != 1 ||
      config->blockDimZ != 1)
    standin_abort("%s: only 1-D launches are modelled", code->name);
  if (!config->gridDimX || config->gridDimX > INT32_MAX || !config->blockDimX ||
      config->blockDimX > MAX_BLOCK_THREADS || config->blockDimX > code->max_threads)
    return CUDA_ERROR_INVALID_VALUE;
  *size = (grid_size){config->gridDimX, config->blockDimX, 1, config->sharedMemBytes};
  for (unsigned i = 0; i < config->numAttrs; i++) {
    if (machine.capability < 90)
      return CUDA_ERROR_NOT_SUPPORTED;
    if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      size->cluster_blocks = config->attrs[i].value.clusterDim.x;
    else if (config->attrs[i].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      return CUDA_ERROR_NOT_SUPPORTED;
  }
  if (size->cluster_blocks > MAX_CLUSTER_BLOCKS || size->blocks % size->cluster_blocks)
    return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  return CUDA_SUCCESS;
}

CUresult describe_launch(const CUlaunchConfig *config, CUfunction f, void **parameters,
                         work *item) {
  if (!f || f->context_id != current_context()->id)
    return CUDA_ERROR_INVALID_HANDLE;
  if (!parameters || config->sharedMemBytes > f->shared_bytes)
    return CUDA_ERROR_INVALID_VALUE;
  *item = (work){.kind = WORK_KERNEL,
                 .kernel = {.code = f->code},
                 .payload_bytes = f->code->argument_bytes,
                 .payload = parameters[0]};
  return read_config(config, f->code, &item->kernel.size);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra) {
  ENTER(NEEDS_CONTEXT);
  CUstream stream = config->hStream;
  TRY(resolve_stream(&stream));
  if (stream->context != current_context())
    return CUDA_ERROR_INVALID_HANDLE;
  if (extra)
    return CUDA_ERROR_INVALID_VALUE;
  work item;
  TRY(describe_launch(config, f, kernelParams, &item));
  return submit(stream, &item);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
  CUlaunchConfig config = {gridDimX,  gridDimY,       gridDimZ, blockDimX, blockDimY,
                           blockDimZ, sharedMemBytes, hStream,  NULL,      0};
  return cuLaunchKernelEx(&config, f, kernelParams, extra);
}

CUresult standin_queue(CUstream stream, void (*routine)(const void *), const void *arguments,
                       size_t bytes) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&stream));
  return submit(stream, &(work){.kind = WORK_ROUTINE,
                                .routine = routine,
                                .payload_bytes = bytes,
                                .payload = (void *)arguments});
}
