/* Transforms by cuFFT. A plan serves one stream at a time, so each context has its own. */
#include "core/error.h"
#include "core/integers.h"
#include "cuda/libraries/libraries.h"
#include "kernel/transform.h"

int cufftCreate(int *plan);
int cufftDestroy(int plan);
int cufftSetAutoAllocation(int plan, int allocates);
int cufftMakePlanMany64(int plan, int rank, long long *lengths, long long *input_extents,
                        long long input_step, long long input_distance, long long *output_extents,
                        long long output_step, long long output_distance, int type, long long count,
                        size_t *workspace_bytes);
int cufftSetStream(int plan, CUstream);
int cufftSetWorkArea(int plan, void *workspace);
int cufftXtExec(int plan, void *input, void *output, int sign);
enum { C2C = 0x29, R2C = 0x2a, C2R = 0x2c, IN_F64 = 0x40 };
enum { ALLOC_FAILED = 2, INVALID_SIZE = 8, NOT_SUPPORTED = 16 };

// clang-format off
#define FUNCTIONS(X)                                                                 \
  X(cufftCreate) X(cufftDestroy) X(cufftSetAutoAllocation) X(cufftMakePlanMany64)    \
  X(cufftSetStream) X(cufftSetWorkArea) X(cufftXtExec)
// clang-format on

typedef struct functions {
  FUNCTIONS(DECLARE_FUNCTION)
} functions;
static library versions[] =
    TOOLKIT_LIBRARIES("cuFFT", "cufft", 12, 11, SYMBOLS_OF(FUNCTIONS), functions);

static const functions *cufft(device *d) {
  return toolkit_library((cuda_device *)d, versions)->functions;
}

static afc_status open_library(device *d, afc_dtype dtype) {
  (void)dtype;
  return library_open(toolkit_library((cuda_device *)d, versions));
}

static afc_status check(int result, const char *action) {
  if (result == ALLOC_FAILED)
    return fail(AFC_ERROR_MEMORY, "cuFFT cannot %s: out of memory", action);
  if (result == INVALID_SIZE || result == NOT_SUPPORTED)
    return fail(AFC_ERROR_LIMIT, "cuFFT cannot %s of this size (cufftResult %d)", action, result);
  return result ? fail(AFC_ERROR_DEVICE, "cuFFT cannot %s (cufftResult %d)", action, result)
                : AFC_OK;
}

static int describe(device *d, int handle, const transform *t, size_t *workspace_bytes) {
  long long lengths[MAX_TRANSFORM_RANK], inputs[MAX_TRANSFORM_RANK], outputs[MAX_TRANSFORM_RANK];
  long long input_size = 1, output_size = 1;
  for (int axis = 0; axis < t->rank; axis++) {
    lengths[axis] = t->lengths[axis];
    input_size *= inputs[axis] = t->kind == FROM_REAL ? lengths[axis] : complex_length(t, axis);
    output_size *= outputs[axis] = t->kind == TO_REAL ? lengths[axis] : complex_length(t, axis);
  }
  int type = t->kind == FROM_REAL ? R2C : t->kind == TO_REAL ? C2R : C2C;
  bool is_plain = t->inner == 1 && t->step == 1 && t->distance == input_size;
  return cufft(d)->cufftMakePlanMany64(
      handle, (int)t->rank, lengths, is_plain ? NULL : inputs, t->step, t->distance,
      is_plain ? NULL : outputs, t->inner, t->inner > 1 ? 1 : output_size,
      type + (t->dtype == AFC_C128 ? IN_F64 : 0), t->outer * t->inner, workspace_bytes);
}

static afc_status make(device *d, transform_plan *plan) {
  context_guard guard;
  int handle = 0;
  size_t bytes = 0;
  TRY(guard_begin(&guard, ((cuda_device *)d)->gpu, true));
  int result = cufft(d)->cufftCreate(&handle);
  if (!result) {
    result = cufft(d)->cufftSetAutoAllocation(handle, false);
    result = result ? result : describe(d, handle, &plan->transform, &bytes);
    if (result)
      cufft(d)->cufftDestroy(handle);
  }
  guard_leave(&guard);
  plan->handle = handle;
  plan->workspace_bytes = (int64_t)bytes;
  return check(result, "plan a transform");
}

static void destroy(device *base, const transform_plan *plan) {
  cuda_device *d = (cuda_device *)base;
  context_guard guard;
  if (guard_begin(&guard, d->gpu, true) != AFC_OK)
    return;
  driver.cuStreamSynchronize(d->stream); /* queued transforms read its tables */
  d->gpu->frees++;                       /* and so may replays */
  cufft(base)->cufftDestroy((int)plan->handle);
  guard_leave(&guard);
}

static afc_status run(device *base, const void *settings, call_memory *m) {
  enum { ALIGNMENT = 256 };
  static const transform_planner planner = {make, destroy};
  cuda_device *d = (cuda_device *)base;
  const transform_call *call = settings;
  transform t = call->transform;
  int sign = t.kind == FORWARD || t.kind == FROM_REAL ? -1 : 1;
  t.kind = t.kind == BACKWARD ? FORWARD : t.kind; /* they share a plan */
  transform_plan plan;
  TRY(transform_plan_find(base, &planner, &t, m->workspace.is_pinned, &plan));
  char *input = element_at(m->inputs[0], transform_input_dtype(&t), call->offset);
  int64_t saved_bytes = t.kind == TO_REAL && !m->may_overwrite ? complex_bytes(&t) : 0;
  int64_t own_bytes = round_up(plan.workspace_bytes, ALIGNMENT);
  void *workspace;
  TRY(call_workspace(m, own_bytes + saved_bytes, &workspace));
  if (saved_bytes) { /* cuFFT destroys the input of a real result */
    TRY(base->methods->queue_copy(base, (char *)workspace + own_bytes, input, (size_t)saved_bytes));
    input = (char *)workspace + own_bytes;
  }
  context_guard guard;
  int handle = (int)plan.handle;
  TRY(guard_begin(&guard, d->gpu, m->workspace.is_pinned));
  int result = cufft(base)->cufftSetStream(handle, d->stream);
  result = result || !own_bytes ? result : cufft(base)->cufftSetWorkArea(handle, workspace);
  result = result ? result : cufft(base)->cufftXtExec(handle, input, m->outputs[0], sign);
  guard_leave(&guard);
  return check(result, "run a transform");
}

const transform_methods cufft_transforms = {{"cuFFT transform", true, run, true},
                                            {"cuFFT transform", false, run, true},
                                            open_library,
                                            .needs_symmetry = true};
