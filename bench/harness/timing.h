/* Wall-clock timing of device work, and a guard against times that cannot be true. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "bench.h"

enum { BATCHES = 5 };

/* Work that `call` starts and may leave running. A native job does not go through afc. */
typedef struct job {
  afc_status (*call)(void *state);
  void *state;
  bool native;
} job;

double now(void);                         /* seconds */
double median(int count, double *values); /* sorts them */

/* Stops the native loops' threads, which spin for a while when idle and would slow afc's. */
void rest_native_threads(void);

/* Seconds per call, for back-to-back calls ended by one sync. */
afc_status time_batch(const bench *b, job work, int64_t calls, double *seconds);
/* The same, after a warm-up: the median of five batches that each last about `batch_us`. */
afc_status time_job(const bench *b, job work, double *seconds);

/* The least time in which the card could move and compute that much; 0 on the CPU. */
double least_seconds(const bench *b, double bytes, double operations);
/* Fails the row if its time is less than that. */
void check_physical(bench *b, const char *what, double seconds, double bytes, double operations);

#endif
