#include "cpu/libraries/openblas.h"

#include "core/error.h"
#include "core/process.h"

static struct {
  int (*get_threads)(void);
  void (*set_threads)(int);
} blas;
static library openblas =
    OPENBLAS_LIBRARY(blas, "openblas_get_num_threads", "openblas_set_num_threads");

/* Under the process's lock. */
static int callers, their_threads, host_threads;
static unsigned generation;

afc_status openblas_enter(int threads) {
  TRY(library_open(&openblas));
  process_lock();
  if (generation != process_generation() && callers) /* they stayed in the parent */
    blas.set_threads(host_threads);
  callers = generation == process_generation() ? callers : 0;
  generation = process_generation();
  while (callers && their_threads != threads)
    process_wait();
  if (callers++ == 0) {
    host_threads = blas.get_threads();
    blas.set_threads(their_threads = threads);
  }
  process_unlock();
  return AFC_OK;
}

void openblas_leave(void) {
  process_lock();
  if (--callers == 0) {
    blas.set_threads(host_threads);
    process_notify();
  }
  process_unlock();
}
