/* Checks that the stand-in runs a right kernel rightly and catches the faults it is there for. */
#include "standin.h"

#include <cuda.h>
#include <nvrtc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define OK(call) assert_int_equal(call, 0)

enum { BLOCKS = 3, THREADS = 96, COUNT = BLOCKS * THREADS };

static CUstream stream;
static CUdeviceptr data;

static int open_device(void **state) {
  (void)state;
  CUcontext context;
  return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent(context) ||
         cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) ||
         cuMemAlloc(&data, COUNT * sizeof(unsigned));
}

static CUfunction build(const char *body) {
  char source[1024];
  snprintf(
      source, sizeof source,
      "struct arguments { unsigned *out; };\n"
      "template <int N> __device__ unsigned *scratch() { __shared__ unsigned s[N]; return s; }\n"
      "extern \"C\" __global__ void __launch_bounds__((96), 2) probe(const arguments a) {\n"
      "  unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;\n%s\n}",
      body);
  nvrtcProgram program;
  OK(nvrtcCreateProgram(&program, source, "probe.cu", 0, NULL, NULL));
  OK(nvrtcCompileProgram(program, 1, (const char *[]){"--gpu-architecture=sm_90"}));
  size_t bytes;
  OK(nvrtcGetCUBINSize(program, &bytes));
  char *image = test_malloc(bytes);
  OK(nvrtcGetCUBIN(program, image));
  OK(nvrtcDestroyProgram(&program));
  static CUmodule module;
  if (module)
    OK(cuModuleUnload(module));
  OK(cuModuleLoadData(&module, image));
  test_free(image);
  CUfunction function;
  OK(cuModuleGetFunction(&function, module, "probe"));
  return function;
}

static CUresult launch(CUfunction function, unsigned blocks, unsigned threads) {
  CUlaunchConfig config = {blocks, 1, 1, threads, 1, 1, .hStream = stream};
  return cuLaunchKernelEx(&config, function, (void *[]){&data}, NULL);
}

static unsigned element(unsigned index, CUstream on) {
  unsigned value;
  OK(cuMemcpyDtoHAsync(&value, data + index * sizeof value, sizeof value, on));
  return value;
}

/* ---- Faults that end the process. Each runs in a child of a parent that has no driver yet. ----
 */

static void assert_dies_saying(const char *body, const char *message) {
  FILE *errors = tmpfile();
  fflush(NULL);
  pid_t child = fork();
  if (child == 0) {
    dup2(fileno(errors), STDERR_FILENO);
    _exit(open_device(NULL) || launch(build(body), BLOCKS, THREADS) || cuCtxSynchronize());
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_not_equal(status, 0);
  char text[4096] = {0};
  assert_true(pread(fileno(errors), text, sizeof text - 1, 0) > 0);
  fclose(errors);
  if (!strstr(text, message))
    fail_msg("no \"%s\" in: %s", message, text);
}

static void divergent_barriers_and_shuffles_abort(void **state) {
  (void)state;
  assert_dies_saying("if (t < 32) __syncthreads();\nelse __syncthreads();", "diverges");
  assert_dies_saying("if (t < 7) __shfl_xor_sync(0xffffffff, t, 1);\n__syncthreads();", "diverges");
}

static void sanitized_kernels_report_bad_accesses(void **state) {
  (void)state;
#ifdef __SANITIZE_ADDRESS__
  assert_dies_saying("a.out[i + 1] = 0;", "heap-buffer-overflow");
  assert_dies_saying("scratch<95>()[t] = 0; __syncthreads();", "global-buffer-overflow");
  assert_dies_saying("struct __align__(16) v { unsigned x[4]; }; *(v *)(a.out + 1) = v{};",
                     "misaligned");
#else
  skip();
#endif
}

/* ---- The rest ---- */

static void shuffles_and_barriers_sum_a_block(void **state) {
  (void)state;
  OK(launch(build("unsigned sum = (unsigned)sqrtf((float)(i * i)), *warps = scratch<3>();\n"
                  "for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(0xffffffff, sum, d);\n"
                  "if (t % 32 == 0) warps[t / 32] = sum;\n"
                  "__syncthreads();\n"
                  "a.out[i] = warps[0] + warps[1] + warps[2] + gridDim.x;"),
            BLOCKS, THREADS));
  for (unsigned i = 0; i < COUNT; i++)
    assert_int_equal(element(i, stream), i / THREADS * THREADS * THREADS + 95 * 48 + BLOCKS);
}

static void work_waits_until_something_depends_on_it(void **state) {
  (void)state;
  CUfunction add_one = build("a.out[i] += 1;");
  unsigned before = element(0, stream);
  OK(launch(add_one, 1, 1));
  assert_int_equal(element(0, NULL), before);
  CUevent event;
  OK(cuEventCreate(&event, 0));
  OK(cuEventRecord(event, stream));
  assert_int_equal(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  OK(cuStreamWaitEvent(NULL, event, 0));
  assert_int_equal(element(0, NULL), before + 1);
  OK(cuEventDestroy(event));
}

static void captures_replay_and_forbid_unsafe_calls(void **state) {
  (void)state;
  CUfunction add_one = build("a.out[i] += 1;");
  unsigned before = element(0, stream);
  CUgraph graph;
  CUgraphExec replay;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(launch(add_one, 1, 1));
  OK(cuStreamEndCapture(stream, &graph));
  OK(cuGraphInstantiate(&replay, graph, 0));
  OK(cuGraphLaunch(replay, stream) || cuGraphLaunch(replay, stream));
  assert_int_equal(element(0, stream), before + 2);
  OK(cuGraphDestroy(graph) || cuGraphExecDestroy(replay));

  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  assert_int_equal(cuMemAlloc(&(CUdeviceptr){0}, 1), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  assert_int_equal(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void bad_and_planned_calls_fail(void **state) {
  (void)state;
  CUfunction nothing = build("");
  assert_int_equal(launch(nothing, 1U << 31, 1), CUDA_ERROR_INVALID_VALUE);
  assert_int_equal(launch(nothing, 1, THREADS + 1), CUDA_ERROR_INVALID_VALUE);
  CUcontext context;
  OK(cuCtxPopCurrent(&context));
  assert_int_equal(launch(nothing, 1, 1), CUDA_ERROR_INVALID_CONTEXT);
  OK(cuCtxPushCurrent(context));
  standin_fail("cuLaunchKernelEx", 2, 1, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  OK(launch(nothing, 1, 1));
  assert_false(standin_has_failed());
  assert_int_equal(launch(nothing, 1, 1), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  assert_true(standin_has_failed());
  OK(launch(nothing, 1, 1));
}

int main(void) {
  const struct CMUnitTest fatal[] = {
      cmocka_unit_test(divergent_barriers_and_shuffles_abort),
      cmocka_unit_test(sanitized_kernels_report_bad_accesses),
  };
  const struct CMUnitTest ordinary[] = {
      cmocka_unit_test(shuffles_and_barriers_sum_a_block),
      cmocka_unit_test(work_waits_until_something_depends_on_it),
      cmocka_unit_test(captures_replay_and_forbid_unsafe_calls),
      cmocka_unit_test(bad_and_planned_calls_fail),
  };
  return cmocka_run_group_tests(fatal, NULL, NULL) ||
         cmocka_run_group_tests(ordinary, open_device, NULL);
}
