/* afc between two cuBLAS calls, on the caller's stream and memory, captured in a CUDA graph.
 *
 * It computes attention, softmax(Q K^T / sqrt(d)) V, with the softmax as one afc kernel that works
 * in place. The graph is replayed on new queries, and each result is checked on the host. */
#include <afc/afc.h>
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <math.h>
#include <stdlib.h>

enum { TOKENS = 256, WIDTH = 64, REPLAYS = 3, EXIT_NO_GPU = 77 };
typedef float matrix[TOKENS][WIDTH];

/* CUDA, cuBLAS and afc all return 0 for success. */
#define CHECK(call) check((call), #call)
static void check(int status, const char *call) {
  if (status != 0) {
    fprintf(stderr, "%s gave %d. %s\n", call, status, afc_last_error());
    exit(1);
  }
}

static struct { void *queries, *keys, *values, *scores, *output; } device;

/* Only queues work. cuBLAS is column-major, so it is given each product transposed. */
static void attend(cublasHandle_t cublas, afc_array scores, afc_array weights) {
  const float one = 1, zero = 0;
  CHECK(cublasSgemm(cublas, CUBLAS_OP_T, CUBLAS_OP_N, TOKENS, TOKENS, WIDTH, &one, device.keys,
                    WIDTH, device.queries, WIDTH, &zero, device.scores, TOKENS));
  CHECK(afc_eval_into(scores, weights));
  CHECK(cublasSgemm(cublas, CUBLAS_OP_N, CUBLAS_OP_N, WIDTH, TOKENS, TOKENS, &one, device.values,
                    WIDTH, device.scores, TOKENS, &zero, device.output, WIDTH));
}

static void upload_random(matrix host, void *destination, cudaStream_t stream) {
  for (int i = 0; i < TOKENS; i++)
    for (int j = 0; j < WIDTH; j++)
      host[i][j] = 4 * (float)rand() / (float)RAND_MAX - 2;
  CHECK(cudaMemcpyAsync(destination, host, sizeof(matrix), cudaMemcpyHostToDevice, stream));
}

static bool is_right(matrix queries, matrix keys, matrix values, matrix output) {
  for (int i = 0; i < TOKENS; i++) {
    double total = 0, weighted[WIDTH] = {0};
    for (int k = 0; k < TOKENS; k++) {
      double score = 0;
      for (int j = 0; j < WIDTH; j++)
        score += queries[i][j] * keys[k][j];
      double weight = exp(score / sqrt(WIDTH));
      total += weight;
      for (int j = 0; j < WIDTH; j++)
        weighted[j] += weight * values[k][j];
    }
    for (int j = 0; j < WIDTH; j++)
      if (!(fabs(output[i][j] - weighted[j] / total) < 1e-4))
        return false;
  }
  return true;
}

int main(int argc, char **argv) {
  (void)argv;
  if (argc > 1) {
    fputs("Usage: cublas_graph\n", stderr);
    return 1;
  }
  afc_context *context = afc_open("cuda:0");
  if (!context) {
    fprintf(stderr, "%s\n", afc_last_error());
    return EXIT_NO_GPU;
  }
  cudaStream_t stream;
  cublasHandle_t cublas;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cublasCreate(&cublas));
  CHECK(cublasSetStream(cublas, stream));
  CHECK(afc_set_stream(context, stream));

  static matrix queries, keys, values, output;
  CHECK(cudaMalloc(&device.queries, sizeof queries));
  CHECK(cudaMalloc(&device.keys, sizeof keys));
  CHECK(cudaMalloc(&device.values, sizeof values));
  CHECK(cudaMalloc(&device.output, sizeof output));
  CHECK(cudaMalloc(&device.scores, sizeof(float[TOKENS][TOKENS])));
  upload_random(queries, device.queries, stream);
  upload_random(keys, device.keys, stream);
  upload_random(values, device.values, stream);

  /* Recorded once: each afc_eval_into reads the scores as they are then. */
  afc_array scores = afc_wrap(context, device.scores, AFC_F32, AFC_DIMS(TOKENS, TOKENS), NULL);
  afc_array weights = afc_softmax(afc_divide(scores, afc_float(sqrt(WIDTH))), -1);
  attend(cublas, scores, weights); /* the warm-up compiles, which cannot be captured */

  cudaGraph_t graph;
  cudaGraphExec_t replay;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  attend(cublas, scores, weights);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiateWithFlags(&replay, graph, 0));

  int right = 0;
  for (int i = 0; i < REPLAYS; i++) {
    upload_random(queries, device.queries, stream);
    CHECK(cudaGraphLaunch(replay, stream));
    CHECK(cudaMemcpyAsync(output, device.output, sizeof output, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaStreamSynchronize(stream));
    right += is_right(queries, keys, values, output);
  }
  printf("%d of %d replays match the host.\n", right, REPLAYS);

  /* The graph uses the context's kernels, and the context uses the stream. */
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
  afc_close(context);
  cublasDestroy(cublas);
  cudaStreamDestroy(stream);
  void *buffers[] = {device.queries, device.keys, device.values, device.scores, device.output};
  for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
    cudaFree(buffers[i]);
  return right != REPLAYS;
}
