/* Gets each kernel of a plan loaded: from the process's cache, from the disk, or by compiling
 * it. */
#ifndef AFC_JIT_COMPILE_COMPILE_H
#define AFC_JIT_COMPILE_COMPILE_H

#include "jit/engine.h"
#include "jit/run/queue.h"

/* Compiles the new kernels side by side, and then frees the sources and the IR. */
afc_status compile_plan(engine *e, plan *p, const int64_t *parameters);

/* The same for a function's plans, of which some may be compiled, and for the movers that the
 * engine has asked for. */
afc_status compile_plans(engine *e, size_t count, origin *const *origins);

typedef struct loaded_kernel {
  module module;
  char name[sizeof((program *)0)->name];
  /* The rest belongs to the cache. */
  struct loaded_kernel *next;
  int64_t users;
  bool is_ready;
  unsigned generation; /* of the process that is loading it */
  uint64_t hash;
  const char *source;
  char target_name[]; /* followed by the source */
} loaded_kernel;

bool kernel_cache_has(const engine *e, const program *p);
/* Gives the loaded kernel for a program. Threads that miss the same one wait for one compile. */
afc_status kernel_cache_acquire(engine *e, const program *p, loaded_kernel **acquired);
void kernel_cache_release(loaded_kernel *k);

#endif
