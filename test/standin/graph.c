/* Graphs, which are chains of work. A node is its place in the chain, counted from 1. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

struct CUgraph_st {
  work_list steps;
  long missing_edges;
  CUgraph body; /* of its WHILE node, which is modelled as the graph itself; or NULL */
};

/* Every WHILE node's handle is the address of this. */
static unsigned condition;

struct CUgraphExec_st {
  work_list steps;
  bool loops;
};

void clear_work(work_list *list) {
  while (list->first)
    drop_first_work(list);
}

static work_list copy_work(const work_list *list) {
  work_list copy = {0};
  for (const work *item = list->first; item; item = item->next)
    append_work(&copy, item);
  return copy;
}

CUgraph new_graph(const work_list *steps) {
  CUgraph graph = standin_allocate(sizeof *graph);
  *graph = (struct CUgraph_st){copy_work(steps), 0, NULL};
  live_resources[STANDIN_GRAPHS]++;
  return graph;
}

CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags) {
  ENTER(NEEDS_INIT);
  if (flags)
    return CUDA_ERROR_INVALID_VALUE;
  *phGraph = new_graph(&(work_list){0});
  return CUDA_SUCCESS;
}

static work *work_at(const work_list *steps, CUgraphNode node) {
  work *item = steps->first;
  for (uintptr_t place = 1; place < (uintptr_t)node; place++)
    item = item->next;
  return item;
}

static CUresult add_node(CUgraph graph, const work *item, size_t dependencies, CUgraphNode *node) {
  if (dependencies)
    standin_abort("only nodes that get their edges afterwards are modelled");
  graph->missing_edges += graph->steps.count > 0;
  append_work(&graph->steps, item);
  *node = (CUgraphNode)(uintptr_t)graph->steps.count;
  return CUDA_SUCCESS;
}

static CUresult kernel_node(const CUDA_KERNEL_NODE_PARAMS *p, work *item) {
  CUlaunchConfig config = {p->gridDimX,
                           p->gridDimY,
                           p->gridDimZ,
                           p->blockDimX,
                           p->blockDimY,
                           p->blockDimZ,
                           .sharedMemBytes = p->sharedMemBytes};
  return describe_launch(&config, p->func, p->kernelParams, item);
}

static CUresult memset_node(const CUDA_MEMSET_NODE_PARAMS *p, work *item) {
  if (p->elementSize != 1 || p->height != 1)
    standin_abort("only a memset of one row of bytes is modelled");
  return describe_fill(p->dst, (unsigned char)p->value, p->width, item);
}

CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                              const CUgraphNode *dependencies, size_t numDependencies,
                              const CUDA_KERNEL_NODE_PARAMS *nodeParams) {
  ENTER(NEEDS_CONTEXT);
  (void)dependencies;
  work item;
  TRY(kernel_node(nodeParams, &item));
  return add_node(hGraph, &item, numDependencies, phGraphNode);
}

CUresult cuGraphAddMemsetNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                              const CUgraphNode *dependencies, size_t numDependencies,
                              const CUDA_MEMSET_NODE_PARAMS *memsetParams, CUcontext ctx) {
  ENTER(NEEDS_INIT);
  (void)dependencies, (void)ctx;
  work item;
  TRY(memset_node(memsetParams, &item));
  return add_node(hGraph, &item, numDependencies, phGraphNode);
}

/* The child's work joins the chain, and its last item stands for it. */
CUresult cuGraphAddChildGraphNode(CUgraphNode *phGraphNode, CUgraph hGraph,
                                  const CUgraphNode *dependencies, size_t numDependencies,
                                  CUgraph childGraph) {
  ENTER(NEEDS_INIT);
  (void)dependencies;
  for (const work *item = childGraph->steps.first; item; item = item->next) {
    hGraph->missing_edges -= item != childGraph->steps.first;
    TRY(add_node(hGraph, item, numDependencies, phGraphNode));
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode hNode, CUkernelNodeAttrID attr,
                                       const CUkernelNodeAttrValue *value) {
  ENTER(NEEDS_INIT);
  (void)hNode, (void)attr, (void)value;
  return CUDA_ERROR_NOT_SUPPORTED; /* a node does not know its graph here */
}

CUresult cuGraphAddDependencies(CUgraph hGraph, const CUgraphNode *from, const CUgraphNode *to,
                                const CUgraphEdgeData *edgeData, size_t numDependencies) {
  ENTER(NEEDS_INIT);
  if (numDependencies != 1 || (uintptr_t)*to <= (uintptr_t)*from)
    standin_abort("only an edge to a later node is modelled");
  if (edgeData && (edgeData->type != CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC ||
                   edgeData->from_port != CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC ||
                   work_at(&hGraph->steps, *from)->kind != WORK_KERNEL ||
                   work_at(&hGraph->steps, *to)->kind != WORK_KERNEL))
    return CUDA_ERROR_INVALID_VALUE;
  hGraph->missing_edges--;
  return CUDA_SUCCESS;
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *pHandle_out, CUgraph hGraph,
                                        CUcontext ctx, unsigned defaultLaunchValue,
                                        unsigned flags) {
  ENTER(NEEDS_INIT);
  if (!hGraph || !ctx || defaultLaunchValue != 1 || flags != CU_GRAPH_COND_ASSIGN_DEFAULT)
    standin_abort("only a condition that each launch sets to 1 is modelled");
  *pHandle_out = (uintptr_t)&condition;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddNode_v2(CUgraphNode *phGraphNode, CUgraph hGraph,
                           const CUgraphNode *dependencies, const CUgraphEdgeData *dependencyData,
                           size_t numDependencies, CUgraphNodeParams *nodeParams) {
  ENTER(NEEDS_INIT);
  (void)dependencies, (void)dependencyData;
  if (numDependencies || hGraph->steps.count ||
      nodeParams->type != CU_GRAPH_NODE_TYPE_CONDITIONAL ||
      nodeParams->conditional.type != CU_GRAPH_COND_TYPE_WHILE)
    standin_abort("only a WHILE node that is its graph's one node is modelled");
  *phGraphNode = NULL;
  hGraph->body = hGraph;
  nodeParams->conditional.phGraph_out = &hGraph->body;
  return CUDA_SUCCESS;
}

/* The library only asks whether the driver has it. */
CUresult cuFuncGetParamInfo(CUfunction func, size_t paramIndex, size_t *paramOffset,
                            size_t *paramSize) {
  (void)func, (void)paramIndex;
  *paramOffset = *paramSize = 0;
  return CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult replace_node(CUgraphExec exec, CUgraphNode node, work item) {
  work *old = work_at(&exec->steps, node);
  if (old->kind != item.kind || old->payload_bytes != item.payload_bytes)
    return CUDA_ERROR_INVALID_VALUE;
  item.next = old->next;
  item.payload = item.payload ? memcpy(old->payload, item.payload, item.payload_bytes) : NULL;
  *old = item;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                        const CUDA_KERNEL_NODE_PARAMS *nodeParams) {
  ENTER(NEEDS_CONTEXT);
  work item;
  TRY(kernel_node(nodeParams, &item));
  return replace_node(hGraphExec, hNode, item);
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec hGraphExec, CUgraphNode hNode,
                                        const CUDA_MEMSET_NODE_PARAMS *memsetParams,
                                        CUcontext ctx) {
  ENTER(NEEDS_INIT);
  (void)ctx;
  work item;
  TRY(memset_node(memsetParams, &item));
  return replace_node(hGraphExec, hNode, item);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags) {
  ENTER(NEEDS_CONTEXT);
  if (!hGraph || flags)
    return CUDA_ERROR_INVALID_VALUE;
  if (hGraph->missing_edges)
    standin_abort("only a graph that is one chain is modelled");
  live_resources[STANDIN_GRAPHS]++;
  *phGraphExec = standin_allocate(sizeof **phGraphExec);
  **phGraphExec = (struct CUgraphExec_st){copy_work(&hGraph->steps), hGraph->body};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
  ENTER(NEEDS_CONTEXT);
  TRY(resolve_stream(&hStream));
  condition = 1;
  do {
    for (const work *item = hGraphExec->steps.first; item; item = item->next)
      TRY(submit(hStream, item));
    TRY(hGraphExec->loops ? finish_stream(hStream) : CUDA_SUCCESS);
  } while (hGraphExec->loops && condition);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
  ENTER(NEEDS_INIT);
  clear_work(&hGraph->steps);
  free(hGraph);
  live_resources[STANDIN_GRAPHS]--;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
  ENTER(NEEDS_INIT);
  clear_work(&hGraphExec->steps);
  free(hGraphExec);
  live_resources[STANDIN_GRAPHS]--;
  return CUDA_SUCCESS;
}
