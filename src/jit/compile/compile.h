/* Gets each kernel of a plan loaded: from the process's cache, from the disk, or by compiling
 * it. */
#ifndef AFC_JIT_COMPILE_COMPILE_H
#define AFC_JIT_COMPILE_COMPILE_H

#include "jit/engine.h"
#include "jit/run/queue.h"

/* Loads the plans' kernels, the movers that the engine has asked for, and the kernels of its
 * upcoming plans. The new ones compile all at once, on as many threads as there are cores. */
afc_status load_plans(engine *e, size_t count, plan *const *plans);

/* The same. It then frees the sources and the IR. */
afc_status compile_plans(engine *e, size_t count, origin *const *origins);

typedef struct loaded_kernel {
  module module;
  char name[sizeof((program *)0)->name];
  /* The rest belongs to the cache. */
  struct loaded_kernel *next;
  int64_t users;
  bool is_ready;
  double compile_seconds;
  unsigned generation; /* of the process that is loading it */
  uint64_t hash;
  const char *source;
  char target_name[]; /* followed by the source */
} loaded_kernel;

bool kernel_cache_has(const engine *e, const program *p);
/* Gives the loaded kernel for a program. Threads that miss the same one wait for one compile. The
 * one that compiles it gets the seconds that this took. */
afc_status kernel_cache_acquire(engine *e, const program *p, loaded_kernel **acquired,
                                double *seconds);
void kernel_cache_release(loaded_kernel *k);

#endif
