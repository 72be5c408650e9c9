/* A plan's launches and clears go into batches, each of which becomes a graph. A kernel's node
 * takes new arguments at little cost, and a clear's a new address. A function's arguments seldom
 * change, so its batches are as long as they can be, and become graphs at once.
 *
 * The nodes of a library call cannot be updated. So calls are queued between the graphs, but for
 * those of a function whose addresses stay the same, if capture.h allows it. */
#include "cuda/runtime/replays.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"
#include "cuda/generate/skeleton.h"
#include "cuda/runtime/capture.h"
#include "cuda/runtime/while_node.h"

/* Measured on an H200. */
enum {
  MIN_COMMANDS = 8,  /* fewer do not make up for the device's later start */
  FIRST_RUNS = 3,    /* building a graph costs about what that many runs save */
  MAX_COMMANDS = 24, /* the device runs one batch while the host updates the next */
  MIN_REPEATED_COMMANDS = 3,
};

/* CUgraphEdgeData, which headers before CUDA 12.3 lack. */
typedef struct edge {
  unsigned char from_port, to_port, type, reserved[5];
} edge;
static const edge programmatic_edge = {.from_port = 1, .type = 1};

// clang-format off
#define GRAPH_FUNCTIONS(X)                                                                         \
  X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphAddKernelNode) X(cuGraphAddMemsetNode)               \
  X(cuGraphKernelNodeSetAttribute) X(cuGraphInstantiateWithFlags) X(cuGraphLaunch)                 \
  X(cuGraphExecKernelNodeSetParams) X(cuGraphExecMemsetNodeSetParams) X(cuGraphExecDestroy)
// clang-format on

static struct {
  GRAPH_FUNCTIONS(DECLARE_FUNCTION)
  CUresult (*add_edges)(CUgraph, const CUgraphNode *, const CUgraphNode *, const edge *, size_t);
} api;

static library graph_library = {
    .file = "libcuda.so.1",
    .symbols = SYMBOLS(GRAPH_FUNCTIONS(NAME_FUNCTION) "cuGraphAddDependencies_v2"),
    .functions = &api};

/* The commands of one batch as its graph has them, or will once they have come often enough. */
typedef struct batch {
  command_list list;
  size_t place; /* of the first, in the run's list */
  unsigned
      frees; /* gpu->frees when it was built: its memsets and calls may point to freed memory */
  int64_t runs, runs_needed;
  bool has_calls;
  const void *workspace; /* of those */
  bool loops;            /* its commands are the body of a WHILE node */
  uint64_t condition;    /* of that node */
  VECTOR(CUgraphNode) nodes;
  CUgraph graph, body; /* the second has the commands */
  CUgraphExec runnable;
} batch;

typedef struct plan_replay {
  replay replay;
  gpu *gpu;
  VECTOR(batch) batches;
  bool takes_calls;
  VECTOR(bool) has_moved; /* for each command: it is a call whose words have changed */
} plan_replay;

/* Under Nsight, each launch stays in the range that names it. */
bool can_replay(const gpu *g) {
  return g->overlaps_launches && !getenv("NVTX_INJECTION64_PATH") &&
         library_is_present(&graph_library);
}

/* ---- Building a graph ---- */

/* Adds the node of a launch or a clear, or updates it. */
static CUresult write_node(const cuda_device *d, batch *b, const command *c) {
  CUgraphNode *node = &b->nodes.at[c - b->list.commands.at];
  uint64_t *words = command_words(&b->list, c);
  if (c->kind == COMMAND_CLEAR) {
    CUDA_MEMSET_NODE_PARAMS clear = {words[FILL_TO], .elementSize = 1, words[FILL_BYTES], 1};
    return b->runnable
               ? api.cuGraphExecMemsetNodeSetParams(b->runnable, *node, &clear, d->gpu->context)
               : api.cuGraphAddMemsetNode(node, b->body, NULL, 0, &clear, d->gpu->context);
  }
  const gpu_tiling *tile = (const gpu_tiling *)c->launch.tiling;
  CUDA_KERNEL_NODE_PARAMS kernel = {c->launch.module->function,
                                    (unsigned)c->launch.blocks,
                                    1,
                                    1,
                                    (unsigned)tile->threads,
                                    1,
                                    1,
                                    (unsigned)tile->dynamic_bytes,
                                    .kernelParams = (void *[]){words}};
  if (b->runnable)
    return api.cuGraphExecKernelNodeSetParams(b->runnable, *node, &kernel);
  CUresult result = api.cuGraphAddKernelNode(node, b->body, NULL, 0, &kernel);
  if (result != CUDA_SUCCESS || tile->cluster_blocks <= 1)
    return result;
  return api.cuGraphKernelNodeSetAttribute(
      *node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
      &(CUlaunchAttributeValue){.clusterDim = {(unsigned)tile->cluster_blocks, 1, 1}});
}

/* The kernels' directions stay as they are built, since turning them would change every node. */
static CUresult build_graph(cuda_device *d, batch *b, buffer *workspace) {
  CUresult result = api.cuGraphCreate(&b->graph, 0);
  b->body = b->graph;
  if (b->loops && result == CUDA_SUCCESS)
    result = add_while_node(d, b->graph, &b->body, &b->condition);
  for (size_t i = 0; i < b->list.commands.count && result == CUDA_SUCCESS; i++) {
    const command *c = &b->list.commands.at[i];
    if (is_launch(c))
      choose_direction(d, &c->launch, command_words(&b->list, c));
    if (c->kind == COMMAND_MOVES)
      ((moves *)command_words(&b->list, c))->condition = b->condition;
    result = c->kind == COMMAND_CALL ? capture_call(d, c, command_words(&b->list, c), workspace,
                                                    b->body, &b->nodes.at[i])
                                     : write_node(d, b, c);
    bool overlaps = i && is_launch(c - 1) && is_launch(c);
    if (i && result == CUDA_SUCCESS)
      result = api.add_edges(b->body, &b->nodes.at[i - 1], &b->nodes.at[i],
                             overlaps ? &programmatic_edge : NULL, 1);
  }
  CUgraphExec runnable;
  if (result == CUDA_SUCCESS &&
      (result = api.cuGraphInstantiateWithFlags(&runnable, b->graph, 0)) == CUDA_SUCCESS)
    b->runnable = runnable;
  return result;
}

/* Drops the batch's graph. Each one that is dropped doubles the runs before the next is built. */
static void forget(gpu *g, batch *b) {
  context_guard guard;
  if (b->graph && guard_begin(&guard, g, true) == AFC_OK) {
    if (b->runnable)
      api.cuGraphExecDestroy(b->runnable);
    api.cuGraphDestroy(b->graph);
    guard_leave(&guard);
    b->runs_needed = max64(2 * b->runs_needed, 1);
  }
  b->graph = NULL;
  b->runnable = NULL;
  b->runs = 0;
  command_list_clear(&b->list);
}

/* ---- Using one ---- */

static bool serves(const batch *b, const command_list *list, const command *first, size_t count) {
  if (b->list.commands.count != count)
    return false;
  if (list->is_repeated) /* whose commands keep their places */
    return b->place == (size_t)(first - list->commands.at);
  FOR_ITEMS (own, b->list.commands) {
    const command *c = first + (own - b->list.commands.at);
    if (own->step != c->step || own->kind != c->kind || own->word_count != c->word_count ||
        (c->kind == COMMAND_CLEAR &&
         command_words(&b->list, own)[FILL_BYTES] != command_words(list, c)[FILL_BYTES]))
      return false;
  }
  return true;
}

static afc_status note_commands(batch *b, const command_list *list, const command *first,
                                size_t count) {
  b->place = (size_t)(first - list->commands.at);
  TRY(vector_reserve(&b->nodes, count));
  for (const command *c = first; c < first + count; c++)
    TRY(command_add(&b->list, *c, command_words(list, c)));
  return AFC_OK;
}

static CUresult update_nodes(const cuda_device *d, batch *b, const command_list *list,
                             const command *first) {
  CUresult result = CUDA_SUCCESS;
  for (size_t i = 0; i < b->list.commands.count && result == CUDA_SUCCESS; i++) {
    command *own = &b->list.commands.at[i];
    const command *c = &first[i];
    if (c->revision && c->revision == own->revision)
      continue;
    own->revision = c->revision;
    uint64_t *words = command_words(list, c), *own_words = command_words(&b->list, own);
    if (is_launch(c))
      words[BACKWARDS_WORD] = own_words[BACKWARDS_WORD];
    if (c->kind == COMMAND_MOVES)
      ((moves *)words)->condition = ((const moves *)own_words)->condition;
    if (memcmp(own_words, words, c->word_count * sizeof *words) == 0 &&
        (!is_launch(c) || own->launch.blocks == c->launch.blocks))
      continue;
    own->launch = c->launch;
    memcpy(own_words, words, c->word_count * sizeof *words);
    result = b->runnable ? write_node(d, b, own) : result;
  }
  return result;
}

static void dispose(replay *base) {
  plan_replay *p = (plan_replay *)base;
  FOR_ITEMS (b, p->batches) {
    forget(p->gpu, b);
    command_list_free(&b->list);
    free(b->nodes.at);
  }
  free(p->batches.at);
  free(p->has_moved.at);
  free(p);
}

static plan_replay *replay_of(const cuda_device *d, replay **kept, const command_list *list) {
  plan_replay *p = (plan_replay *)*kept;
  if (p || !d->can_replay || !(p = calloc(1, sizeof *p)))
    return p;
  *p = (plan_replay){{dispose}, .gpu = d->gpu};
  FOR_ITEMS (c, list->commands)
    p->takes_calls |= list->is_repeated && c->kind == COMMAND_CALL;
  p->takes_calls = p->takes_calls && may_capture();
  *kept = &p->replay;
  return p;
}

static bool can_batch(const plan_replay *p, const command_list *list, const command *c) {
  size_t at = (size_t)(c - list->commands.at);
  if (c->kind != COMMAND_CALL)
    return is_launch(c) || c->kind == COMMAND_CLEAR;
  return p && p->takes_calls && c->call.library->is_capturable &&
         !(at < p->has_moved.count && p->has_moved.at[at]);
}

/* A few commands at the end join the batch before them. */
static size_t batch_length(const plan_replay *p, const command_list *list, const command *first,
                           bool *has_calls) {
  size_t count = 0, left = list->commands.count - (size_t)(first - list->commands.at);
  size_t most = list->is_repeated ? SIZE_MAX : MAX_COMMANDS + MIN_COMMANDS;
  for (; count < left && count < most && can_batch(p, list, &first[count]); count++)
    *has_calls |= first[count].kind == COMMAND_CALL;
  return count == most ? MAX_COMMANDS : count;
}

static batch *batch_at(plan_replay *p, const command_list *list, size_t place) {
  while (p && p->batches.count <= place)
    if (vector_push(&p->batches, (batch){.runs_needed = list->is_repeated ? 0 : FIRST_RUNS}) !=
        AFC_OK)
      return NULL;
  return p ? &p->batches.at[place] : NULL;
}

/* Notes the calls whose words differ from those in the batch, which later batches leave out. */
static bool find_moved_calls(plan_replay *p, const batch *b, const command_list *list,
                             const command *first) {
  bool has_any = false;
  FOR_ITEMS (own, b->list.commands) {
    const command *c = first + (own - b->list.commands.at);
    if (c->kind != COMMAND_CALL || memcmp(command_words(&b->list, own), command_words(list, c),
                                          c->word_count * sizeof(uint64_t)) == 0)
      continue;
    has_any = true;
    while (p->takes_calls && p->has_moved.count < list->commands.count)
      p->takes_calls = vector_push(&p->has_moved, false) == AFC_OK;
    if (p->takes_calls)
      p->has_moved.at[c - list->commands.at] = true;
  }
  return has_any;
}

/* Gives false if the commands must be queued one by one this time. */
static bool prepare_batch(plan_replay *p, batch *b, const command_list *list, const command *first,
                          size_t count, const buffer *workspace) {
  const void *address = workspace && b->has_calls ? workspace->address : NULL;
  bool may_be_freed = b->frees != p->gpu->frees && (b->has_calls || !list->is_repeated);
  if (may_be_freed || b->workspace != address || !serves(b, list, first, count)) {
    forget(p->gpu, b);
    b->frees = p->gpu->frees;
    b->workspace = address;
    if (note_commands(b, list, first, count) != AFC_OK)
      return false;
  }
  if (b->has_calls && find_moved_calls(p, b, list, first))
    return false;
  if (b->runs++ < b->runs_needed && !b->loops)
    return false;
  return b->runnable || !b->has_calls || (p->takes_calls = may_capture());
}

static bool launch_batch(cuda_device *d, batch *b, const command_list *list, const command *first,
                         buffer *workspace) {
  context_guard guard;
  if (guard_begin(&guard, d->gpu, !b->runnable) != AFC_OK)
    return false;
  CUresult result = update_nodes(d, b, list, first);
  result = result == CUDA_SUCCESS && !b->runnable ? build_graph(d, b, workspace) : result;
  result = result == CUDA_SUCCESS ? api.cuGraphLaunch(b->runnable, d->stream) : result;
  guard_leave(&guard);
  if (result != CUDA_SUCCESS)
    forget(d->gpu, b);
  return result == CUDA_SUCCESS;
}

bool cuda_replay(device *base, replay **kept, const command_list *list, replay_cursor *at) {
  cuda_device *d = (cuda_device *)base;
  const command *first = at->end;
  size_t least = list->is_repeated ? MIN_REPEATED_COMMANDS : MIN_COMMANDS;
  plan_replay *p = list->commands.count >= least ? replay_of(d, kept, list) : NULL;
  bool has_calls = false;
  size_t count = batch_length(p, list, first, &has_calls);
  at->end = first + max64((int64_t)count, 1);
  batch *b = count >= least ? batch_at(p, list, at->batches++) : NULL;
  if (!b || (has_calls && !list->is_warm))
    return false;
  b->has_calls = has_calls;
  return prepare_batch(p, b, list, first, count, *at->workspace) &&
         launch_batch(d, b, list, first, *at->workspace);
}

bool cuda_replay_until(device *base, replay **kept, const command_list *list) {
  cuda_device *d = (cuda_device *)base;
  plan_replay *p = replay_of(d, kept, list);
  batch *b = batch_at(p, list, 0);
  if (!b)
    return false;
  b->loops = true;
  return prepare_batch(p, b, list, list->commands.at, list->commands.count, NULL) &&
         launch_batch(d, b, list, list->commands.at, NULL);
}
