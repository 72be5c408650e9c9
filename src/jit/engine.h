/* What one context needs to turn graphs into launches. */
#ifndef AFC_JIT_ENGINE_H
#define AFC_JIT_ENGINE_H

#include "jit/formula/formula.h"
#include "jit/formula/walk.h"
#include "jit/run/disk_cache.h"
#include "jit/run/plan_cache.h"
#include "kernel/device.h"

typedef struct engine {
  device *device;
  pool pool;
  graph graph;
  code_options options;
  bool logs;
  bool goes_backwards; /* the last kernel did */
  int64_t launches, compiles, last_index_bits;
  int64_t writing_launches; /* those that wrote to windows */
  plan_cache plans;
  disk_cache disk;

  bool is_capturing;                       /* into a CUDA graph, during this evaluation */
  VECTOR(struct loaded_kernel *) captured; /* kernels that a graph may replay */

  /* Kept between evaluations, so that a repeated one allocates nothing. */
  walk walk;
  formula formula;
  VECTOR(uint64_t) bindings;
  VECTOR(buffer *) results;
  VECTOR(int64_t) ending_references;
} engine;

void engine_init(engine *e, device *d);
void engine_close(engine *e);

/* A line on stderr, if AFC_LOG asks for it. */
#define engine_log(e, format, ...)                       \
  do {                                                   \
    if ((e)->logs)                                       \
      fprintf(stderr, "afc: " format "\n", __VA_ARGS__); \
  } while (0)

#endif
