/* Launches the kernels of stream.cu, or runs the same loops on the CPU's threads. */
#include "stream.h"

#include <math.h>

extern const char embedded_native_stream[];

const char *const stream_kernel_names[STREAM_KERNELS] = {"Init",  "Copy", "Mul",    "Add",
                                                         "Triad", "Dot",  "NStream"};

enum { THREADS = 256, MOST_SUMS = 4096 };

#define PRAGMA(text) _Pragma(#text)
#define FOR_EACH_ELEMENT(clauses)                                           \
  PRAGMA(omp parallel for simd num_threads(stream->bench->threads) clauses) \
  for (int64_t i = 0; i < n; i++)

// clang-format off
#define DEFINE_LOOPS(real)                                                                         \
  static double loop_##real(const native_stream *stream, stream_kernel kernel) {                   \
    real *a = stream->a, *b = stream->b, *c = stream->c, s = stream->s;                            \
    int64_t n = stream->n;                                                                         \
    double sum = 0;                                                                                \
    switch (kernel) {                                                                              \
    case INIT:  FOR_EACH_ELEMENT() { a[i] = 0.1; b[i] = 0.2; c[i] = 0; } break;                    \
    case COPY:  FOR_EACH_ELEMENT() c[i] = a[i]; break;                                             \
    case MUL:   FOR_EACH_ELEMENT() b[i] = s * c[i]; break;                                         \
    case ADD:   FOR_EACH_ELEMENT() c[i] = a[i] + b[i]; break;                                      \
    case TRIAD: FOR_EACH_ELEMENT() a[i] = b[i] + s * c[i]; break;                                  \
    case DOT:   FOR_EACH_ELEMENT(simdlen(16) reduction(+ : sum)) sum += a[i] * b[i]; break;        \
    default:    FOR_EACH_ELEMENT() a[i] += b[i] + s * c[i];                                        \
    }                                                                                              \
    return sum;                                                                                    \
  }
// clang-format on
DEFINE_LOOPS(float)
DEFINE_LOOPS(double)

/* Laid out as in stream.cu. */
typedef struct arguments {
  void *a, *b, *c;
  int64_t n;
  double s, *sums;
} arguments;

static double launch(const native_stream *stream, stream_kernel kernel) {
  void *queue = afc_stream(stream->bench->context);
  arguments in = {stream->a, stream->b, stream->c, stream->n, stream->s, stream->sums};
  size_t blocks = in.n * afc_dtype_size(stream->dtype) / 16 / THREADS + 1;
  if (kernel == DOT) /* as many as fill the card once */
    blocks = fmin(8 * stream->bench->gpu.multiprocessors, MOST_SUMS);
  gpu_launch(stream->kernels[kernel], blocks, THREADS, &in, queue);
  if (kernel != DOT)
    return 0;
  double sums[MOST_SUMS], sum = 0;
  gpu_download(sums, in.sums, blocks * sizeof *sums, queue);
  for (size_t i = 0; i < blocks; i++)
    sum += sums[i];
  return sum;
}

void native_stream_open(native_stream *stream) {
  if (!stream->bench->on_gpu)
    return;
  const char *type = stream->dtype == AFC_F32 ? "-DREAL=float" : "-DREAL=double";
  void *module = gpu_build(embedded_native_stream, type, stream->bench->gpu.architecture);
  for (stream_kernel k = INIT; k < STREAM_KERNELS; k++)
    stream->kernels[k] = gpu_kernel(module, stream_kernel_names[k]);
  stream->sums = gpu_allocate(MOST_SUMS * sizeof(double));
}

void native_stream_close(native_stream *stream) {
  if (stream->bench->on_gpu)
    gpu_free(stream->sums);
}

double native_stream_run(const native_stream *stream, stream_kernel kernel) {
  if (stream->bench->on_gpu)
    return launch(stream, kernel);
  return stream->dtype == AFC_F32 ? loop_float(stream, kernel) : loop_double(stream, kernel);
}
