#include "cuda/runtime/replays.h"

#include <stdlib.h>

#include "core/error.h"

/* Measured on an H200. */
enum {
  MIN_COMMANDS = 8,   /* fewer do not make up for the device's later start */
  FIRST_PATIENCE = 3, /* building a graph costs about what that many runs save */
};

/* CUgraphEdgeData, which headers before CUDA 12.3 lack. */
typedef struct edge {
  unsigned char from_port, to_port, type, reserved[5];
} edge;
static const edge programmatic_edge = {.from_port = 1, .type = 1};

// clang-format off
#define GRAPH_FUNCTIONS(X)                                                                         \
  X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphAddKernelNode) X(cuGraphAddMemsetNode)               \
  X(cuGraphInstantiateWithFlags) X(cuGraphExecKernelNodeSetParams)                                 \
  X(cuGraphExecMemsetNodeSetParams) X(cuGraphLaunch) X(cuGraphExecDestroy)
// clang-format on

static struct {
  GRAPH_FUNCTIONS(DECLARE_FUNCTION)
  CUresult (*add_edges)(CUgraph, const CUgraphNode *, const CUgraphNode *, const edge *, size_t);
} graphs;

static library graph_library = {
    .file = "libcuda.so.1",
    .symbols = SYMBOLS(GRAPH_FUNCTIONS(NAME_FUNCTION) "cuGraphAddDependencies_v2"),
    .functions = &graphs};

typedef struct entry {
  command command;
  size_t first_word; /* of its arguments */
  CUgraphNode node;
  bool is_stale; /* its node has other addresses, arguments or blocks */
} entry;

typedef struct stretch {
  replay replay;
  gpu *gpu;
  VECTOR(entry) entries;
  VECTOR(uint64_t) words;
  size_t reached;            /* by the present run */
  int64_t repeats, patience; /* whole runs alike, and how many make a graph worth while */
  unsigned frees;            /* the GPU's, when the graph was built */
  CUgraph graph;
  CUgraphExec runnable; /* once there is one, commands are held */
} stretch;

/* Under Nsight, each launch stays in the range that names it. */
bool can_replay(const gpu *g) {
  return g->overlaps_launches && !getenv("NVTX_INJECTION64_PATH") &&
         library_is_present(&graph_library);
}

/* ---- The graph ---- */

static uint64_t *arguments_of(const stretch *s, const entry *e) {
  return e->command.function ? s->words.at + e->first_word : NULL;
}

/* Adds the entry's node, or updates it. */
static CUresult write_node(const stretch *s, entry *e) {
  const command *c = &e->command;
  e->is_stale = false;
  if (!c->function) {
    CUDA_MEMSET_NODE_PARAMS clear = {c->cleared, .elementSize = 1, c->bytes, 1};
    return s->runnable
               ? graphs.cuGraphExecMemsetNodeSetParams(s->runnable, e->node, &clear,
                                                       s->gpu->context)
               : graphs.cuGraphAddMemsetNode(&e->node, s->graph, NULL, 0, &clear, s->gpu->context);
  }
  void *parameters[] = {arguments_of(s, e)};
  CUDA_KERNEL_NODE_PARAMS kernel = {c->function,
                                    c->blocks,
                                    1,
                                    1,
                                    (unsigned)c->tiling->threads,
                                    1,
                                    1,
                                    (unsigned)c->tiling->dynamic_bytes,
                                    .kernelParams = parameters};
  return s->runnable ? graphs.cuGraphExecKernelNodeSetParams(s->runnable, e->node, &kernel)
                     : graphs.cuGraphAddKernelNode(&e->node, s->graph, NULL, 0, &kernel);
}

/* Each graph that goes to waste makes the next one wait longer. */
static void drop_graph(stretch *s) {
  visit v;
  if (s->graph && visit_begin(&v, s->gpu, true) == AFC_OK) {
    if (s->runnable)
      graphs.cuGraphExecDestroy(s->runnable);
    graphs.cuGraphDestroy(s->graph);
    visit_leave(&v);
    s->patience *= 2;
  }
  s->graph = NULL;
  s->runnable = NULL;
  s->repeats = 0;
}

/* A failure leaves things as they were, since the commands can do without a graph. */
static void build_graph(stretch *s) {
  visit v;
  if (visit_begin(&v, s->gpu, true) != AFC_OK)
    return;
  s->frees = s->gpu->frees;
  CUresult result = graphs.cuGraphCreate(&s->graph, 0);
  for (size_t i = 0; i < s->entries.count && result == CUDA_SUCCESS; i++) {
    entry *e = &s->entries.at[i];
    result = write_node(s, e);
    if (i && result == CUDA_SUCCESS)
      result = graphs.add_edges(
          s->graph, &e[-1].node, &e->node,
          e[-1].command.function && e->command.function ? &programmatic_edge : NULL, 1);
  }
  CUgraphExec runnable;
  if (result == CUDA_SUCCESS &&
      graphs.cuGraphInstantiateWithFlags(&runnable, s->graph, 0) == CUDA_SUCCESS)
    s->runnable = runnable;
  visit_leave(&v);
  if (!s->runnable)
    drop_graph(s);
}

static bool launch_graph(const cuda_device *d, stretch *s) {
  visit v;
  if (visit_begin(&v, s->gpu, true) != AFC_OK)
    return false;
  CUresult result = CUDA_SUCCESS;
  FOR_ITEMS (e, s->entries)
    if (e->is_stale && result == CUDA_SUCCESS)
      result = write_node(s, e);
  result = result == CUDA_SUCCESS ? graphs.cuGraphLaunch(s->runnable, d->stream) : result;
  visit_leave(&v);
  return result == CUDA_SUCCESS;
}

/* ---- A run ---- */

/* Their steps count as done, and the driver has taken each of them before. So if it refuses one
 * now, no later result can be trusted. */
static afc_status queue_held(const cuda_device *d, const stretch *s) {
  if (!s->runnable)
    return AFC_OK;
  visit v;
  TRY(visit_begin(&v, s->gpu, false));
  CUresult result = CUDA_SUCCESS;
  for (size_t i = 0; i < s->reached && result == CUDA_SUCCESS; i++)
    result = command_queue(d, &s->entries.at[i].command, arguments_of(s, &s->entries.at[i]));
  if (result != CUDA_SUCCESS)
    atomic_store(&s->gpu->sticky, (int)result);
  return visit_end(&v, result, "launch a kernel");
}

/* From here on, the run differs from the last. */
static afc_status forget_rest(const cuda_device *d, stretch *s) {
  afc_status status = queue_held(d, s);
  drop_graph(s);
  if (s->reached < s->entries.count)
    s->words.count = s->entries.at[s->reached].first_word;
  s->entries.count = s->reached;
  return status;
}

static bool comes_next(const stretch *s, const command *c) {
  const command *next = s->reached < s->entries.count ? &s->entries.at[s->reached].command : NULL;
  return next && next->function == c->function && next->tiling == c->tiling &&
         next->bytes == c->bytes;
}

static void update_entry(stretch *s, entry *e, const command *c, const uint64_t *arguments) {
  e->is_stale |= e->command.blocks != c->blocks || e->command.cleared != c->cleared;
  e->command = *c;
  if (arguments && memcmp(arguments_of(s, e), arguments, c->bytes) != 0) {
    memcpy(arguments_of(s, e), arguments, c->bytes);
    e->is_stale = true;
  }
}

static afc_status note(const cuda_device *d, stretch *s, const command *c,
                       const uint64_t *arguments) {
  if (comes_next(s, c)) {
    update_entry(s, &s->entries.at[s->reached++], c, arguments);
    return AFC_OK;
  }
  TRY(forget_rest(d, s));
  size_t first_word = s->words.count;
  if (arguments)
    TRY(vector_append(&s->words, arguments, c->bytes / sizeof *arguments));
  TRY(vector_push(&s->entries, (entry){*c, .first_word = first_word}));
  s->reached++;
  return AFC_OK;
}

afc_status replay_submit(cuda_device *d, const command *c, uint64_t *arguments) {
  stretch *s = d->stretch;
  if (s) {
    TRY(note(d, s, c, arguments));
    if (s->runnable)
      return AFC_OK;
    if (c->function && c->tiling->cluster_blocks > 1) /* a plain node has no clusters */
      s->patience = INT64_MAX;
  }
  visit v;
  TRY(visit_begin(&v, d->gpu, false));
  return visit_end(&v, command_queue(d, c, arguments),
                   c->function ? "launch a kernel" : "clear memory");
}

static void dispose(replay *r) {
  stretch *s = (stretch *)r;
  drop_graph(s);
  free(s->entries.at);
  free(s->words.at);
  free(s);
}

void replay_begin(device *base, replay **r) {
  cuda_device *d = (cuda_device *)base;
  stretch *s = (stretch *)*r;
  if (!s && d->can_replay && (s = malloc(sizeof *s)))
    *s = (stretch){{dispose}, d->gpu, .patience = FIRST_PATIENCE};
  if (!s)
    return;
  if (s->graph && s->frees != s->gpu->frees) /* the node of a clear may refer to that memory */
    drop_graph(s);
  *r = &s->replay;
  s->reached = 0;
  d->stretch = s;
}

afc_status replay_end(device *base, bool is_whole) {
  cuda_device *d = (cuda_device *)base;
  stretch *s = d->stretch;
  d->stretch = NULL;
  if (!s || !is_whole)
    return s ? queue_held(d, s) : gpu_check(d->gpu);
  if (s->reached < s->entries.count || (s->runnable && !launch_graph(d, s)))
    return forget_rest(d, s);
  if (!s->runnable && s->reached >= MIN_COMMANDS && ++s->repeats >= s->patience)
    build_graph(s);
  return AFC_OK;
}
