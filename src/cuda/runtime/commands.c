#include "cuda/runtime/commands.h"

CUresult command_queue(const cuda_device *d, const command *c, uint64_t *arguments) {
  if (!c->function)
    return driver.cuMemsetD8Async(c->cleared, 0, c->bytes, d->stream);
  const gpu_tiling *g = c->tiling;
  CUlaunchAttribute attributes[2];
  CUlaunchConfig config = {
      c->blocks,          1, 1, (unsigned)g->threads, 1, 1, (unsigned)g->dynamic_bytes, d->stream,
      .attrs = attributes};
  if (d->gpu->overlaps_launches) /* every kernel begins by waiting for the one before it */
    attributes[config.numAttrs++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                            .value.programmaticStreamSerializationAllowed = 1};
  if (g->cluster_blocks > 1)
    attributes[config.numAttrs++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                            .value.clusterDim = {(unsigned)g->cluster_blocks, 1, 1}};
  void *parameters[] = {arguments};
  CUresult result = CUDA_SUCCESS;
  if (g->shared_bytes + g->dynamic_bytes > MAX_SHARED_BYTES) /* one size, for every thread's sake */
    THEN(result, cuFuncSetAttribute(c->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    d->gpu->target.gpu.dynamic_bytes));
  return THEN(result, cuLaunchKernelEx(&config, c->function, parameters, NULL));
}
