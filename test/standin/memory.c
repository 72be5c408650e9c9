/* Device memory and copies. An allocation is host memory of exactly the size asked for, so ASan
 * sees a kernel step outside it. */
#include "driver.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256, GARBAGE = 0xff /* a NaN in every float type */ };

typedef struct allocation {
  char *start;
  size_t bytes;
  CUmemorytype type;
  CUcontext context;
} allocation;

static void *allocation_tree;

static void *host_address(CUdeviceptr pointer) {
  return (void *)(uintptr_t)pointer; // NOLINT(performance-no-int-to-ptr)
}

/* Ranges that overlap compare equal. */
static int compare_ranges(const void *left, const void *right) {
  const allocation *a = left, *b = right;
  uintptr_t a_start = (uintptr_t)a->start, b_start = (uintptr_t)b->start;
  return (a_start >= b_start + b->bytes) - (b_start >= a_start + a->bytes);
}

static allocation *find_allocation(const void *address) {
  allocation key = {.start = (char *)address, .bytes = 1};
  allocation **found = tfind(&key, &allocation_tree, compare_ranges);
  return found ? *found : NULL;
}

static CUresult allocate(void **start, size_t bytes, CUmemorytype type) {
  CUcontext context = current_context();
  if (!bytes)
    return CUDA_ERROR_INVALID_VALUE;
  if (bytes > (size_t)machine.memory - context->bytes_allocated ||
      posix_memalign(start, ALIGNMENT, bytes) != 0)
    return CUDA_ERROR_OUT_OF_MEMORY;
  allocation *made = standin_allocate(sizeof *made);
  *made = (allocation){memset(*start, GARBAGE, bytes), bytes, type, context};
  if (!tsearch(made, &allocation_tree, compare_ranges))
    standin_abort("no memory to record an allocation");
  context->bytes_allocated += bytes;
  live_resources[STANDIN_ALLOCATIONS]++;
  return CUDA_SUCCESS;
}

static CUresult deallocate(void *start, CUmemorytype type) {
  if (!start)
    return CUDA_SUCCESS;
  allocation *found = find_allocation(start);
  if (!found || found->start != start || found->type != type)
    standin_abort("%p is freed, but no such allocation starts there", start);
  finish_all_streams(); /* as the real driver does */
  tdelete(found, &allocation_tree, compare_ranges);
  found->context->bytes_allocated -= found->bytes;
  live_resources[STANDIN_ALLOCATIONS]--;
  free(found->start);
  free(found);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
  ENTER(UNSAFE_IN_CAPTURE);
  void *start = NULL;
  TRY(allocate(&start, bytesize, CU_MEMORYTYPE_DEVICE));
  *dptr = (uintptr_t)start;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) {
  ENTER(UNSAFE_IN_CAPTURE);
  return deallocate(host_address(dptr), CU_MEMORYTYPE_DEVICE);
}

CUresult cuMemAllocHost(void **pp, size_t bytesize) {
  ENTER(UNSAFE_IN_CAPTURE);
  return allocate(pp, bytesize, CU_MEMORYTYPE_HOST);
}

CUresult cuMemFreeHost(void *p) {
  ENTER(UNSAFE_IN_CAPTURE);
  return deallocate(p, CU_MEMORYTYPE_HOST);
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  ENTER(NEEDS_CONTEXT);
  *total = (size_t)machine.memory;
  *free = *total - current_context()->bytes_allocated;
  return CUDA_SUCCESS;
}

/* A pointer that CUDA does not know is no error here: its attributes are null. */
CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr) {
  ENTER(NEEDS_INIT);
  const allocation *found = find_allocation(host_address(ptr));
  for (unsigned i = 0; i < numAttributes; i++)
    switch (attributes[i]) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)data[i] = found ? found->type : 0; break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      *(int *)data[i] = found ? found->context->device : CU_DEVICE_INVALID;
      break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: *(CUdeviceptr *)data[i] = found ? ptr : 0; break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)data[i] = 0; break;
    default: standin_abort("pointer attribute %d is not modelled", (int)attributes[i]);
    }
  return CUDA_SUCCESS;
}

/* ---- Copies ---- */

static bool runs_past(const allocation *found, const char *address, size_t bytes) {
  return found && bytes > found->bytes - (size_t)(address - found->start);
}

static bool is_on_device(const void *address) {
  const allocation *found = find_allocation(address);
  return found && found->type == CU_MEMORYTYPE_DEVICE;
}

/* Pageable memory is read at once, and a copy into it waits for the stream. */
static CUresult copy(void *to, const void *from, size_t bytes, CUstream stream) {
  TRY(resolve_stream(&stream));
  if (!bytes)
    return CUDA_SUCCESS;
  const allocation *target = find_allocation(to), *source = find_allocation(from);
  if (!to || !from || runs_past(target, to, bytes) || runs_past(source, from, bytes))
    return CUDA_ERROR_INVALID_VALUE;
  work item = {.kind = WORK_COPY, .copy = {to, from, bytes}};
  if (!source && !is_capturing(stream)) {
    item.copy.from = NULL;
    item.payload = (void *)from;
    item.payload_bytes = bytes;
  }
  TRY(submit(stream, &item));
  return target ? CUDA_SUCCESS : finish_stream(stream);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream) {
  ENTER(NEEDS_CONTEXT);
  return copy(host_address(dst), host_address(src), ByteCount, hStream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
  ENTER(NEEDS_CONTEXT);
  if (ByteCount && (!find_allocation(host_address(dstDevice)) || is_on_device(srcHost)))
    return CUDA_ERROR_INVALID_VALUE;
  return copy(host_address(dstDevice), srcHost, ByteCount, hStream);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  ENTER(NEEDS_CONTEXT);
  if (ByteCount && (!find_allocation(host_address(srcDevice)) || is_on_device(dstHost)))
    return CUDA_ERROR_INVALID_VALUE;
  return copy(dstHost, host_address(srcDevice), ByteCount, hStream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
  return cuMemcpyAsync(dstDevice, srcDevice, ByteCount, hStream);
}

CUresult describe_fill(CUdeviceptr to, unsigned char byte, size_t bytes, work *item) {
  const allocation *target = find_allocation(host_address(to));
  if (!target || runs_past(target, host_address(to), bytes))
    return CUDA_ERROR_INVALID_VALUE;
  *item = (work){.kind = WORK_FILL, .fill = {host_address(to), byte, bytes}};
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&hStream));
  work item;
  TRY(describe_fill(dstDevice, uc, N, &item));
  return submit(hStream, &item);
}
