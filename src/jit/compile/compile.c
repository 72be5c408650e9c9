#include "jit/compile/compile.h"

#include <stdatomic.h>

#include "core/error.h"
#include "core/integers.h"
#include "core/process.h"

enum { MAX_COMPILERS = 8 };

typedef struct batch {
  engine *engine;
  plan *plan;
  const char *function; /* the public one, for messages */
  atomic_size_t next_step;
  atomic_int status;
  saved_error error; /* of the first failure */
} batch;

/* Whether the step has a kernel to load. Regions that share a launch load only the last one's. */
static bool is_wanted(const step *s) {
  return s->kind == STEP_KERNEL && !s->kernel->loaded && !s->kernel->shares_launch;
}

static void *load_kernels(void *argument) {
  batch *b = argument;
  error_enter(b->function);
  for (size_t at; b->status == AFC_OK && (at = b->next_step++) < b->plan->steps.count;) {
    const step *s = &b->plan->steps.at[at];
    afc_status status =
        is_wanted(s) ? kernel_cache_acquire(b->engine, &s->kernel->program, &s->kernel->loaded)
                     : AFC_OK;
    if (status != AFC_OK && atomic_compare_exchange_strong(&b->status, &(int){AFC_OK}, status))
      error_save(&b->error);
  }
  return NULL;
}

static afc_status load_side_by_side(engine *e, plan *p) {
  batch b = {e, p, .function = error_function()};
  int missing = 0, started = 0;
  FOR_ITEMS (s, p->steps)
    missing += is_wanted(s) && !kernel_cache_has(e, &s->kernel->program);
  pthread_t helpers[MAX_COMPILERS];
  while (started + 1 < min64(missing, min64(e->device->cores, MAX_COMPILERS)) &&
         process_start_thread(&helpers[started], load_kernels, &b) == AFC_OK)
    started++;
  load_kernels(&b);
  while (started > 0)
    pthread_join(helpers[--started], NULL);
  if (b.status != AFC_OK)
    error_restore(b.error.message);
  return b.status;
}

afc_status compile_plan(engine *e, plan *p, const int64_t *parameters) {
  TRY(load_side_by_side(e, p));
  FOR_KERNEL_STEPS (s, p) {
    kernel_step *k = s->kernel;
    k->bytes_per_point =
        (double)kernel_step_bytes(&p->formula, k, parameters) / kernel_step_points(k, parameters);
    kernel_step_free_code(k);
  }
  p->is_compiled = true;
  return AFC_OK;
}

afc_status compile_plans(engine *e, size_t count, origin *const *origins) {
  for (mover *m = e->movers; m < e->movers + MOVER_KINDS; m++) {
    if (!m->block_bytes || m->module.function)
      continue;
    TRY(text_status(&m->program.source));
    TRY(kernel_cache_acquire(e, &m->program, &m->loaded));
    m->module = m->loaded->module;
  }
  for (size_t i = 0; i < count; i++)
    if (!origins[i]->plan->is_compiled)
      TRY(compile_plan(e, origins[i]->plan, origins[i]->parameters));
  return AFC_OK;
}
