/* Plain device memory, and the copy that every bandwidth is measured against. */
#include "native.h"

#include "timing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MIB = 1 << 20, HUGE_PAGE = 2 * MIB, PAGE = 4096 };

void *native_allocate(const bench *b, size_t bytes) {
  if (b->on_gpu)
    return gpu_allocate(bytes);
  void *memory;
  if (posix_memalign(&memory, HUGE_PAGE, bytes) != 0)
    die("cannot allocate %zu bytes", bytes);
  madvise(memory, bytes, MADV_HUGEPAGE); /* only a hint, and one that afc's own buffers get too */
  return memory;
}

void native_free(const bench *b, void *memory) {
  if (b->on_gpu)
    gpu_free(memory);
  else
    free(memory);
}

/* Copies, or poisons if there is no source, with one run of whole pages for each thread. */
static void write_on_threads(int threads, char *to, const char *from, size_t bytes) {
  size_t share = (bytes / threads / PAGE + 1) * PAGE;
#pragma omp parallel for num_threads(threads)
  for (size_t start = 0; start < bytes; start += share) {
    size_t length = bytes - start < share ? bytes - start : share;
    if (from)
      memcpy(to + start, from + start, length);
    else
      memset(to + start, 0xff, length);
  }
}

void native_copy(const bench *b, void *to, const void *from, size_t bytes) {
  if (b->on_gpu)
    gpu_copy(to, from, bytes, afc_stream(b->context));
  else
    write_on_threads(b->threads, to, from, bytes);
}

void native_poison(const bench *b, void *to, size_t bytes) {
  if (b->on_gpu)
    gpu_fill(to, 0xff, bytes, afc_stream(b->context));
  else
    write_on_threads(b->threads, to, NULL, bytes);
}

typedef struct copy {
  const bench *bench;
  void *to, *from;
  size_t bytes;
} copy;

static afc_status call_copy(void *state) {
  const copy *c = state;
  native_copy(c->bench, c->to, c->from, c->bytes);
  return AFC_OK;
}

double measure_copy_rate(bench *b) {
  double usual_mib = fmin(b->on_gpu ? 1024 : 256, b->memory_bytes / MIB / 4);
  size_t bytes = (size_t)(b->copy_mib ? b->copy_mib : usual_mib) * MIB;
  copy c = {b, native_allocate(b, bytes), native_allocate(b, bytes), bytes};
  /* Random bits, like the benchmarks' inputs: constant data can move faster. */
  afc_scope scope = afc_scope_begin(b->context);
  afc_dims shape = AFC_DIMS(bytes / sizeof(float));
  require(afc_eval_into(afc_wrap(b->context, c.from, AFC_F32, shape, NULL),
                        afc_random_uniform(b->context, 1, AFC_F32, shape)));
  require(afc_scope_end(scope));
  require(afc_sync(b->context));

  /* The limit is the same measurement whatever batches the benchmark itself uses. */
  bench limit = *b;
  limit.batch_us = 20000;
  double seconds;
  require(time_job(&limit, (job){call_copy, &c, .native = true}, &seconds));
  if (seconds < least_seconds(b, 2.0 * bytes, 0))
    die("the copy beats the card's physical limit, so no time here can be trusted");
  rest_native_threads();
  native_free(b, c.to);
  native_free(b, c.from);
  return 2.0 * bytes / seconds;
}
