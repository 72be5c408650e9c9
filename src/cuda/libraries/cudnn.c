#include "cuda/libraries/cudnn.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"

typedef struct cudnnContext *cudnn_handle;

size_t cudnnGetVersion(void);
const char *cudnnGetErrorString(int status);
int cudnnCreate(cudnn_handle *);
int cudnnDestroy(cudnn_handle);
int cudnnSetStream(cudnn_handle, CUstream);
int cudnnBackendCreateDescriptor(int type, cudnn_descriptor *);
int cudnnBackendDestroyDescriptor(cudnn_descriptor);
int cudnnBackendFinalize(cudnn_descriptor);
int cudnnBackendSetAttribute(cudnn_descriptor, int name, int type, int64_t count, const void *);
int cudnnBackendGetAttribute(cudnn_descriptor, int name, int type, int64_t most, int64_t *count,
                             void *);
int cudnnBackendExecute(cudnn_handle, cudnn_descriptor plan, cudnn_descriptor variant_pack);

// clang-format off
enum { HOST_ALLOCATION_FAILED = 4003, DEVICE_ALLOCATION_FAILED };
enum { ENGINE = 2, ENGINECFG, ENGINEHEUR, EXECUTION_PLAN, OPERATIONGRAPH = 15, VARIANT_PACK, TENSOR };
enum {
  HEUR_MODE = 200, HEUR_OPERATION_GRAPH, HEUR_RESULTS,
  ENGINECFG_ENGINE = 300,
  PLAN_HANDLE = 400, PLAN_ENGINE_CONFIG, PLAN_WORKSPACE_SIZE,
  GRAPH_HANDLE = 800, GRAPH_OPS,
  TENSOR_BYTE_ALIGNMENT = 900, TENSOR_DATA_TYPE, TENSOR_DIMENSIONS, TENSOR_STRIDES,
  TENSOR_UNIQUE_ID = 906, TENSOR_IS_VIRTUAL, TENSOR_IS_BY_VALUE,
  PACK_UNIQUE_IDS = 1000, PACK_DATA_POINTERS, PACK_WORKSPACE = 1003,
  ENGINE_NUMERICAL_NOTE = 1303,
};
enum { MODE_FALLBACK = 2, MODE_A };
enum { NOTE_TENSOR_CORE, NOTE_STRICT_NAN_PROP = 9 };

#define FUNCTIONS(X)                                                                            \
  X(cudnnGetVersion) X(cudnnGetErrorString) X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream)    \
  X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor) X(cudnnBackendFinalize)      \
  X(cudnnBackendSetAttribute) X(cudnnBackendGetAttribute) X(cudnnBackendExecute)
// clang-format on

static struct { FUNCTIONS(DECLARE_FUNCTION) } api;
static library cudnn = {.file = "libcudnn.so.9",
                        .folder = AFC_CUDA_LIBRARY_DIR,
                        .symbols = SYMBOLS_OF(FUNCTIONS),
                        .functions = &api};

enum { MAX_PLANS = 512, MAX_OPERATIONS = 64, MAX_NOTES = 32, WORKSPACE_ALIGNMENT = 256 };

static bool lacks_memory(int status) {
  return status == HOST_ALLOCATION_FAILED || status == DEVICE_ALLOCATION_FAILED;
}

static afc_status check(int status, const char *action) {
  return status ? fail(lacks_memory(status) ? AFC_ERROR_MEMORY : AFC_ERROR_DEVICE,
                       "cuDNN cannot %s: %s", action, api.cudnnGetErrorString(status))
                : AFC_OK;
}

/* ---- Descriptors ---- */

typedef VECTOR(cudnn_descriptor) descriptors;

struct cudnn_builder {
  int status; /* cuDNN's, of the first failure */
  descriptors owned;
  int operation_count;
  cudnn_descriptor operations[MAX_OPERATIONS];
};

/* The newest go first, since they refer to the older ones. */
static void destroy_all(descriptors *list) {
  while (list->count)
    api.cudnnBackendDestroyDescriptor(list->at[--list->count]);
  free(list->at);
}

static cudnn_descriptor create(cudnn_builder *b, int type) {
  cudnn_descriptor made = NULL;
  if (!b->status && vector_reserve(&b->owned, 1) != AFC_OK)
    b->status = HOST_ALLOCATION_FAILED;
  if (b->status || (b->status = api.cudnnBackendCreateDescriptor(type, &made)))
    return NULL;
  return b->owned.at[b->owned.count++] = made;
}

cudnn_descriptor cudnn_describe(cudnn_builder *b, int type, size_t count,
                                const cudnn_attribute *attributes) {
  cudnn_descriptor made = create(b, type);
  for (const cudnn_attribute *a = attributes; a < attributes + count && !b->status; a++)
    if (a->count)
      b->status = api.cudnnBackendSetAttribute(made, a->name, a->type, a->count, a->values);
  return b->status || (b->status = api.cudnnBackendFinalize(made)) ? NULL : made;
}

/* Gives how many values there are. */
static int64_t query(cudnn_builder *b, cudnn_descriptor of, int name, int type, int64_t most,
                     void *values) {
  int64_t count = 0;
  if (!b->status)
    b->status = api.cudnnBackendGetAttribute(of, name, type, most, &count, values);
  return b->status ? 0 : count;
}

int cudnn_type_of(afc_dtype dtype) {
  static const int types[] = {[AFC_F32] = 0,  [AFC_F64] = 1,  [AFC_F16] = 2,  [AFC_I32] = 4,
                              [AFC_BF16] = 9, [AFC_I64] = 10, [AFC_BOOL] = 11};
  return types[dtype];
}

cudnn_descriptor cudnn_describe_tensor(cudnn_builder *b, cudnn_tensor t) {
  bool is_virtual = t.operand == CUDNN_VIRTUAL;
  int64_t id = 1 + (is_virtual ? MAX_CUDNN_OPERANDS + (int64_t)b->owned.count : t.operand);
  return CUDNN_DESCRIBE(b, TENSOR, CUDNN_DTYPE(TENSOR_DATA_TYPE, t.dtype),
                        CUDNN_INTEGERS(TENSOR_DIMENSIONS, t.rank, t.extents),
                        CUDNN_INTEGERS(TENSOR_STRIDES, t.rank, t.strides),
                        CUDNN_INTEGER(TENSOR_UNIQUE_ID, id),
                        CUDNN_INTEGER(TENSOR_BYTE_ALIGNMENT, CUDNN_ALIGNMENT),
                        {TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual, &is_virtual},
                        {TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, t.is_by_value, &t.is_by_value});
}

void cudnn_add_operation(cudnn_builder *b, cudnn_descriptor operation) {
  b->operations[b->operation_count++] = operation;
}

/* ---- Choosing an engine ---- */

typedef struct cudnn_plan {
  cudnn_request request;   /* with its own copy of the settings */
  cudnn_descriptor chosen; /* NULL if no engine will do */
  descriptors descriptors; /* that one, and all that it was made from */
  int64_t workspace_bytes;
  bool is_pinned; /* the caller's CUDA graph uses it */
} cudnn_plan;

/* The notes between those two mark engines that narrow the inputs or the sums, that do not repeat,
 * or that use an FFT or Winograd's transform, which spread an infinity as NaNs. */
static bool is_accurate(cudnn_builder *b, const cudnn_request *r, cudnn_descriptor config) {
  int notes[MAX_NOTES];
  cudnn_descriptor engine = create(b, ENGINE);
  query(b, config, ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
  int64_t count =
      query(b, engine, ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, MAX_NOTES, notes);
  for (int i = 0; i < count; i++)
    if (notes[i] == NOTE_TENSOR_CORE ? r->avoids_tensor_cores : notes[i] < NOTE_STRICT_NAN_PROP)
      return false;
  return true;
}

/* A graph or an engine that cuDNN refuses is no error: only a lack of memory is. */
static void forgive(cudnn_builder *b) { b->status = lacks_memory(b->status) ? b->status : 0; }

/* Takes the first engine that will do, in the order of cuDNN's heuristics. Timing them instead
 * would give other bits from run to run. */
static void choose_engine(cudnn_builder *b, cudnn_handle handle, cudnn_descriptor graph, int mode,
                          cudnn_plan *p) {
  cudnn_descriptor heuristics =
      CUDNN_DESCRIBE(b, ENGINEHEUR, CUDNN_LINK(HEUR_OPERATION_GRAPH, graph),
                     CUDNN_ENUM(HEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode));
  int64_t count = query(b, heuristics, HEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
  size_t first = b->owned.count;
  for (int64_t i = 0; i < count; i++)
    create(b, ENGINECFG);
  if (count)
    count = query(b, heuristics, HEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count,
                  b->owned.at + first);
  forgive(b);
  for (int64_t i = 0; i < count && !p->chosen; i++, forgive(b)) {
    cudnn_descriptor config = b->owned.at[first + (size_t)i];
    if (!is_accurate(b, &p->request, config))
      continue;
    cudnn_descriptor plan =
        CUDNN_DESCRIBE(b, EXECUTION_PLAN, {PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle},
                       CUDNN_LINK(PLAN_ENGINE_CONFIG, config));
    query(b, plan, PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &p->workspace_bytes);
    if (!b->status && p->workspace_bytes <= p->request.max_workspace_bytes)
      p->chosen = plan;
  }
}

static afc_status make_plan(cuda_device *d, cudnn_handle handle, cudnn_plan *p) {
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, true));
  cudnn_builder b = {0};
  p->request.describe(&b, p->request.settings);
  cudnn_descriptor graph =
      CUDNN_DESCRIBE(&b, OPERATIONGRAPH, {GRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle},
                     {GRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, b.operation_count, b.operations});
  for (int mode = MODE_A; mode >= MODE_FALLBACK && graph && !p->chosen; mode--)
    choose_engine(&b, handle, graph, mode, p);
  forgive(&b);
  if (p->chosen)
    p->descriptors = b.owned;
  else
    destroy_all(&b.owned);
  guard_leave(&guard);
  return check(b.status, "make a plan");
}

/* ---- A context's handle and plans ---- */

typedef struct state {
  library_state base;
  cudnn_handle handle;
  bool cannot_start;
  VECTOR(cudnn_plan) plans; /* the one used last comes first */
} state;

static void destroy_plan(cuda_device *d, cudnn_plan *p) {
  context_guard guard;
  if (p->chosen && guard_begin(&guard, d->gpu, true) == AFC_OK) {
    driver.cuStreamSynchronize(d->stream); /* queued work may use its kernels */
    d->gpu->frees++;                       /* and so may replays */
    destroy_all(&p->descriptors);
    guard_leave(&guard);
  } else {
    free(p->descriptors.at);
  }
  free((void *)p->request.settings);
}

static void close_state(device *base, library_state *closed) {
  cuda_device *d = (cuda_device *)base;
  state *s = (state *)closed;
  FOR_ITEMS (p, s->plans)
    destroy_plan(d, p);
  context_guard guard;
  if (s->handle && guard_begin(&guard, d->gpu, true) == AFC_OK) {
    api.cudnnDestroy(s->handle);
    guard_leave(&guard);
  }
  free(s->plans.at);
  free(s);
}

static state *state_of(const cuda_device *d) {
  return (state *)d->device.library_states[STATE_OF_LAYERS];
}

afc_status cudnn_open(cuda_device *d, int *version) {
  *version = 0;
  if (!library_is_present(&cudnn))
    return AFC_OK;
  state *s = library_state_of(&d->device, STATE_OF_LAYERS, sizeof *s, close_state);
  if (!s)
    return AFC_ERROR_MEMORY;
  if (!s->handle && !s->cannot_start) {
    context_guard guard;
    cudnn_handle handle;
    TRY(guard_begin(&guard, d->gpu, true));
    int status = api.cudnnCreate(&handle);
    guard_leave(&guard);
    if (lacks_memory(status))
      return check(status, "start");
    s->handle = status ? NULL : handle;
    s->cannot_start = status != 0; /* as when it was built for a newer driver */
  }
  *version = s->handle ? (int)api.cudnnGetVersion() : 0;
  return AFC_OK;
}

static bool is_same_request(const cudnn_request *a, const cudnn_request *b) {
  return a->describe == b->describe && a->avoids_tensor_cores == b->avoids_tensor_cores &&
         a->setting_bytes == b->setting_bytes &&
         memcmp(a->settings, b->settings, a->setting_bytes) == 0;
}

static afc_status add_plan(cuda_device *d, state *s, const cudnn_request *request) {
  TRY(vector_reserve(&s->plans, 1));
  cudnn_plan p = {.request = *request};
  void *settings = malloc(request->setting_bytes);
  if (!settings)
    return fail_out_of_memory();
  p.request.settings = memcpy(settings, request->settings, request->setting_bytes);
  afc_status status = make_plan(d, s->handle, &p);
  if (status == AFC_OK)
    s->plans.at[s->plans.count++] = p;
  else
    free(settings);
  return status;
}

/* Finds or makes the plan, and moves it to the front. */
static afc_status find_plan(cuda_device *d, const cudnn_request *request, cudnn_plan **found) {
  state *s = state_of(d);
  size_t place = 0;
  while (place < s->plans.count && !is_same_request(&s->plans.at[place].request, request))
    place++;
  TRY(place < s->plans.count ? AFC_OK : add_plan(d, s, request));
  cudnn_plan p = s->plans.at[place];
  memmove(s->plans.at + 1, s->plans.at, place * sizeof p);
  *(*found = s->plans.at) = p;
  return AFC_OK;
}

static void drop_surplus(cuda_device *d, state *s) {
  size_t kept = MAX_PLANS;
  for (size_t i = kept; i < s->plans.count; i++)
    if (s->plans.at[i].is_pinned)
      s->plans.at[kept++] = s->plans.at[i];
    else
      destroy_plan(d, &s->plans.at[i]);
  s->plans.count = kept;
}

afc_status cudnn_supports(cuda_device *d, const cudnn_request *request, bool *is_supported) {
  int version;
  cudnn_plan *p;
  bool is_capturing;
  *is_supported = false;
  TRY(cudnn_open(d, &version));
  if (!version)
    return AFC_OK;
  TRY(find_plan(d, request, &p));
  *is_supported = p->chosen != NULL;
  if (state_of(d)->plans.count <= MAX_PLANS)
    return AFC_OK;
  TRY(d->device.streams->is_capturing(&d->device, &is_capturing));
  if (!is_capturing)
    drop_surplus(d, state_of(d));
  return AFC_OK;
}

/* ---- Running ---- */

static int64_t copied_bytes(const cudnn_operand *o) {
  return (uintptr_t)o->address % CUDNN_ALIGNMENT ? round_up(o->bytes, WORKSPACE_ALIGNMENT) : 0;
}

afc_status cudnn_run(cuda_device *d, const cudnn_request *request, call_memory *m, int count,
                     const cudnn_operand *operands) {
  cudnn_plan *p;
  TRY(find_plan(d, request, &p));
  if (!p->chosen)
    return fail(AFC_ERROR_DEVICE, "cuDNN no longer has an engine for a graph that it supported");
  p->is_pinned |= m->workspace.is_pinned;
  int64_t own_bytes = round_up(p->workspace_bytes, WORKSPACE_ALIGNMENT), bytes = own_bytes;
  for (int i = 0; i < count; i++)
    bytes += copied_bytes(&operands[i]);
  void *workspace, *addresses[MAX_CUDNN_OPERANDS];
  TRY(call_workspace(m, bytes, &workspace));
  int64_t ids[MAX_CUDNN_OPERANDS], used = 0;
  for (const cudnn_operand *o = operands; o < operands + count; o++) {
    void *address = copied_bytes(o) ? (char *)workspace + own_bytes : o->address;
    own_bytes += copied_bytes(o);
    if (address != o->address)
      TRY(d->device.methods->queue_copy(&d->device, address, o->address, (size_t)o->bytes));
    addresses[used] = address;
    ids[used] = 1 + (o - operands);
    used += address != NULL;
  }
  context_guard guard;
  TRY(guard_begin(&guard, d->gpu, m->workspace.is_pinned));
  cudnn_handle handle = state_of(d)->handle;
  cudnn_builder b = {.status = api.cudnnSetStream(handle, d->stream)};
  cudnn_descriptor pack =
      CUDNN_DESCRIBE(&b, VARIANT_PACK, CUDNN_INTEGERS(PACK_UNIQUE_IDS, used, ids),
                     {PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, used, addresses},
                     {PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace});
  int status = pack ? api.cudnnBackendExecute(handle, p->chosen, pack) : b.status;
  destroy_all(&b.owned);
  guard_leave(&guard);
  return check(status, "run");
}
