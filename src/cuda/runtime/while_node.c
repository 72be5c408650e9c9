#include "cuda/runtime/while_node.h"

#if CUDA_VERSION >= 12040
static struct {
  DECLARE_FUNCTION(cuGraphConditionalHandleCreate)
  CUresult (*add_node)(CUgraphNode *, CUgraph, const CUgraphNode *, const CUgraphEdgeData *, size_t,
                       CUgraphNodeParams *);
  DECLARE_FUNCTION(cuFuncGetParamInfo) /* never called: a driver that has it is new enough */
} loop_api;

static library loop_library = {
    .file = "libcuda.so.1",
    .symbols = SYMBOLS("cuGraphConditionalHandleCreate", "cuGraphAddNode_v2", "cuFuncGetParamInfo"),
    .functions = &loop_api};

bool can_loop(const cuda_device *d) {
  const cuda_target *t = &d->gpu->target;
  return d->can_replay && (!t->nvrtc || t->nvrtc_major > 12 || t->nvrtc_minor >= 4) &&
         library_is_present(&loop_library);
}

CUresult add_while_node(const cuda_device *d, CUgraph graph, CUgraph *body, uint64_t *condition) {
  CUgraphNodeParams node = {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
  node.conditional =
      (CUDA_CONDITIONAL_NODE_PARAMS){.type = CU_GRAPH_COND_TYPE_WHILE, 1, .ctx = d->gpu->context};
  CUresult result = loop_api.cuGraphConditionalHandleCreate(
      &node.conditional.handle, graph, d->gpu->context, 1, CU_GRAPH_COND_ASSIGN_DEFAULT);
  *condition = node.conditional.handle;
  if (result == CUDA_SUCCESS && (result = loop_api.add_node(&(CUgraphNode){NULL}, graph, NULL, NULL,
                                                            0, &node)) == CUDA_SUCCESS)
    *body = node.conditional.phGraph_out[0];
  return result;
}
#else
bool can_loop(const cuda_device *d) { return (void)d, false; }

CUresult add_while_node(const cuda_device *d, CUgraph graph, CUgraph *body, uint64_t *condition) {
  (void)d, (void)graph, (void)body, (void)condition;
  return CUDA_ERROR_NOT_SUPPORTED;
}
#endif
