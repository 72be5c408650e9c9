/* What one context needs to turn graphs into launches. */
#ifndef AFC_JIT_ENGINE_H
#define AFC_JIT_ENGINE_H

#include "jit/compile/disk_cache.h"
#include "jit/policy.h"
#include "jit/run/checks.h"
#include "jit/run/run.h"
#include "kernel/device.h"
#include "kernel/table.h"

/* What AFC_LOG asks for. */
enum { LOG_KERNELS = 1, LOG_FORMULA = 2, LOG_PLAN = 4, LOG_IR = 8, LOG_PROFILE = 16 };

/* The profile of afc_profile_start, and that of AFC_LOG. Both may run at once. */
enum { PROFILE_OF_CALLER, PROFILE_OF_LOG, PROFILES };

typedef VECTOR(plan *) plan_list;

/* Adds the plan, with a reference, unless the list has it. */
afc_status plan_list_add(plan_list *plans, plan *p);

typedef struct engine {
  device *device;
  pool pool;
  graph graph;
  handle_table handles;
  code_options options;
  unsigned logs;
  int64_t launches, plans_made, last_index_bits;
  _Atomic int64_t compiles;
  int64_t writes;            /* to windows */
  bool had_optional_buffers; /* of the last plan that ran */
  plan_cache plans;
  disk_cache disk;
  policy policy;
  checks checks;
  struct profile *profiles[PROFILES]; /* NULL unless running */
  const char *why_unasked; /* the reason for this evaluation, if the caller did not ask for it */

  mover movers[MOVER_KINDS];
  struct linker *linker;           /* that collects the commands, while a function is linked */
  struct explanation *explanation; /* that gets its plans, if it is linked only for that */

  plan_list upcoming_plans; /* of a function whose arguments are being evaluated */

  bool is_capturing;        /* into a CUDA graph, during this evaluation */
  plan_list captured_plans; /* whose kernels such a graph may replay */

  /* Kept between evaluations, so that a repeated one allocates nothing. */
  description description;
  bindings bindings;
  command_list commands;
  table table;
} engine;

void engine_init(engine *e, device *d);
void engine_close(engine *e);

/* A line on stderr, if AFC_LOG asks for it. */
#define engine_log(e, format, ...)                       \
  do {                                                   \
    if ((e)->logs & LOG_KERNELS)                         \
      fprintf(stderr, "afc: " format "\n", __VA_ARGS__); \
  } while (0)

#endif
