#include "cuda/runtime/capture.h"

#include <glob.h>

#include "core/process.h"

// clang-format off
#define CAPTURE_FUNCTIONS(X) \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuGraphAddChildGraphNode) X(cuGraphDestroy)
// clang-format on

static struct { CAPTURE_FUNCTIONS(DECLARE_FUNCTION) } api;

static library capture_library = {
    .file = "libcuda.so.1", .symbols = SYMBOLS_OF(CAPTURE_FUNCTIONS), .functions = &api};

/* The driver names its threads cuda-EvtHandlr, and cuda with 11 hexadecimal digits. */
static bool is_of_the_host(const char *name_path) {
  char name[32] = "";
  FILE *file = fopen(name_path, "re");
  bool is_read = file && fgets(name, sizeof name, file);
  if (file)
    fclose(file);
  bool is_numbered = strncmp(name, "cuda", 4) == 0 && strspn(name + 4, "0123456789abcdef") == 11;
  return !is_read || !(is_numbered || strcmp(name, "cuda-EvtHandlr\n") == 0 ||
                       strcmp(name, OWN_THREAD_NAME "\n") == 0);
}

bool may_capture(void) {
  glob_t threads = {0};
  int hosts = 0;
  if (glob("/proc/self/task/*/comm", GLOB_NOSORT, NULL, &threads) == 0)
    for (size_t i = 0; i < threads.gl_pathc && hosts < 2; i++)
      hosts += is_of_the_host(threads.gl_pathv[i]);
  globfree(&threads);
  return hosts == 1 && library_is_present(&capture_library);
}

CUresult capture_call(cuda_device *d, const command *c, uint64_t *words, buffer *memory,
                      CUgraph graph, CUgraphNode *node) {
  CUstream stream = d->stream, own = NULL;
  CUgraph part = NULL;
  CUresult result = driver.cuStreamCreate(&own, CU_STREAM_NON_BLOCKING);
  if (result == CUDA_SUCCESS &&
      (result = api.cuStreamBeginCapture(own, CU_STREAM_CAPTURE_MODE_RELAXED)) == CUDA_SUCCESS) {
    d->stream = own;
    afc_status status = command_call(&d->device, c, words, (workspace){.buffer = &memory});
    d->stream = stream;
    result = api.cuStreamEndCapture(own, &part);
    result = status == AFC_OK ? result : CUDA_ERROR_UNKNOWN;
  }
  if (result == CUDA_SUCCESS)
    result = api.cuGraphAddChildGraphNode(node, graph, NULL, 0, part);
  if (part)
    api.cuGraphDestroy(part);
  if (own)
    driver.cuStreamDestroy(own);
  return result;
}
