/* The STREAM kernels without afc: hand-written CUDA, or threaded C loops. */
#ifndef BENCH_NATIVE_STREAM_H
#define BENCH_NATIVE_STREAM_H

#include "harness/bench.h"

typedef enum stream_kernel {
  INIT,
  COPY,
  MUL,
  ADD,
  TRIAD,
  DOT,
  NSTREAM,
  STREAM_KERNELS
} stream_kernel;
extern const char *const stream_kernel_names[STREAM_KERNELS];

typedef struct native_stream {
  const bench *bench;
  afc_dtype dtype; /* f32 or f64 */
  double s;
  int64_t n;
  void *a, *b, *c;

  void *kernels[STREAM_KERNELS], *sums; /* set by native_stream_open */
} native_stream;

void native_stream_open(native_stream *stream);
void native_stream_close(native_stream *stream);
/* On a GPU this only queues the kernel, except for DOT, which gives its sum. */
double native_stream_run(const native_stream *stream, stream_kernel kernel);

#endif
