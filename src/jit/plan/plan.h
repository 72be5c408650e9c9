/* A plan: the launches that compute a formula's roots, ready but for addresses and literals. */
#ifndef AFC_JIT_PLAN_PLAN_H
#define AFC_JIT_PLAN_PLAN_H

#include "jit/formula/formula.h"

/* An argument that is filled in at each launch. */
typedef struct patch {
  int slot, binding;
} patch;

/* A term that a step gives a buffer: a new one, or that of the donor, which it overwrites. */
typedef struct output {
  int term, donor;
  int64_t bytes;
  const char *cut; /* why it is stored, if the planner chose to */
} output;

typedef struct step {
  struct loaded_kernel *kernel;
  int index_bits, launch_count;
  bool writes_windows;
  grid grids[2];
  int64_t partial_bytes;
  VECTOR(uint64_t) arguments;
  VECTOR(patch) patches;
  VECTOR(output) outputs;
  VECTOR(int) releases; /* cuts that no later step reads */
} step;

typedef struct plan {
  formula key;
  uint64_t hash;
  VECTOR(step) steps;
} plan;

struct engine;
struct explanation;

/* Plans and compiles the engine's formula. With an explanation, it describes the kernels there
 * instead, and the plan cannot be run. */
afc_status plan_build(struct engine *e, struct explanation *x, plan **built);
void plan_free(plan *p);

#endif
