/* Times work in batches, and rejects times that beat the hardware. */
#include "timing.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <time.h>

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int ascending(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

double median(int count, double *values) {
  qsort(values, count, sizeof *values, ascending);
  return values[count / 2];
}

void rest_native_threads(void) { omp_pause_resource_all(omp_pause_soft); }

afc_status time_batch(const bench *b, job work, int64_t calls, double *seconds) {
  afc_status status = AFC_OK;
  double start = now();
  for (int64_t i = 0; i < calls && status == AFC_OK; i++)
    status = work.call(work.state);
  if (work.native && b->on_gpu)
    gpu_wait(afc_stream(b->context));
  else if (status == AFC_OK)
    status = afc_sync(b->context);
  *seconds = (now() - start) / calls;
  return status;
}

afc_status time_job(const bench *b, job work, double *seconds) {
  double target = 1e-6 * b->batch_us, times[BATCHES] = {0};
  if (!work.native)
    rest_native_threads();
  afc_status status = time_batch(b, work, 1, seconds);
  /* The first call may have compiled, and a short batch mostly measures its sync. */
  for (int64_t calls = 1; status == AFC_OK; calls *= 4) {
    status = time_batch(b, work, calls, seconds);
    if (*seconds * calls > target / 8)
      break;
  }
  int64_t calls = (int64_t)ceil(target / *seconds);
  for (int i = 0; i < BATCHES && status == AFC_OK; i++)
    status = time_batch(b, work, calls, &times[i]);
  *seconds = median(BATCHES, times);
  return status;
}

double least_seconds(const bench *b, double bytes, double operations) {
  const gpu_facts *gpu = &b->gpu;
  if (gpu->bytes_per_second == 0 || gpu->operations_per_second == 0)
    return 0;
  /* A kernel may find a cache's worth of its input in L2, and leave as much of its output there. */
  double moving = (bytes - 2 * gpu->l2_bytes) / gpu->bytes_per_second;
  double computing = operations / gpu->operations_per_second;
  const double overclocking = 1.1;
  return fmax(moving, computing) / overclocking;
}

void check_physical(bench *b, const char *what, double seconds, double bytes, double operations) {
  double least = least_seconds(b, bytes, operations);
  if (seconds < least)
    bench_fail(b, "%s: %.1f us beats the card's physical limit of %.1f us: is a sync missing?",
               what, 1e6 * seconds, 1e6 * least);
}
