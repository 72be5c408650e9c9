/* Gives all the new sources of some plans to one pool of threads. */
#include "jit/compile/compile.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"
#include "core/process.h"
#include "jit/run/profile.h"

typedef struct request {
  const program *program;
  loaded_kernel **loaded;
  bool is_early;   /* so a failure is left for its plan's own turn to report */
  bool is_missing; /* from the process's cache, and the first request with its source */
  double seconds;  /* that the compiler took, or 0 */
} request;

typedef struct batch {
  engine *engine;
  const char *function; /* the public one, for messages */
  VECTOR(request) requests;
  atomic_size_t next;
  atomic_int status;
  saved_error error; /* of the first failure */
} batch;

static afc_status add_request(batch *b, const program *p, loaded_kernel **loaded) {
  return *loaded ? AFC_OK : vector_push(&b->requests, (request){.program = p, .loaded = loaded});
}

/* Regions that share a launch load only the last one's kernel. */
static afc_status add_plan(batch *b, const plan *p) {
  FOR_PROGRAM_STEPS (s, p)
    if (!s->kernel->shares_launch)
      TRY(add_request(b, &s->kernel->program, &s->kernel->loaded));
  return AFC_OK;
}

/* A long source should not be left to the end. Equal ones come together. */
static int longest_first(const void *left, const void *right) {
  const text *a = &((const request *)left)->program->source,
             *b = &((const request *)right)->program->source;
  return a->chars.count != b->chars.count ? (a->chars.count < b->chars.count ? 1 : -1)
                                          : strcmp(a->chars.at, b->chars.at);
}

static void *load_missing(void *argument) {
  batch *b = argument;
  error_enter(b->function);
  for (size_t at; b->status == AFC_OK && (at = b->next++) < b->requests.count;) {
    request *r = &b->requests.at[at];
    afc_status status = r->is_missing
                            ? kernel_cache_acquire(b->engine, r->program, r->loaded, &r->seconds)
                            : AFC_OK;
    if (status != AFC_OK && !r->is_early &&
        atomic_compare_exchange_strong(&b->status, &(int){AFC_OK}, status))
      error_save(&b->error);
  }
  return NULL;
}

static afc_status serve_requests(batch *b) {
  engine *e = b->engine;
  int missing = 0, started = 0;
  if (b->requests.count > 1)
    qsort(b->requests.at, b->requests.count, sizeof *b->requests.at, longest_first);
  FOR_ITEMS (r, b->requests) {
    r->is_missing =
        (r == b->requests.at || longest_first(r - 1, r) != 0) && !kernel_cache_has(e, r->program);
    missing += r->is_missing;
  }
  pthread_t helpers[MAX_THREADS];
  while (started + 1 < min64(missing, min64(e->device->cores, MAX_THREADS)) &&
         process_start_thread(&helpers[started], load_missing, b) == AFC_OK)
    started++;
  saved_error before;
  error_save(&before);
  load_missing(b);
  while (started > 0)
    pthread_join(helpers[--started], NULL);
  error_restore(b->status == AFC_OK ? before.message : b->error.message);
  FOR_ITEMS (r, b->requests) {
    if (b->status == AFC_OK && !*r->loaded && !r->is_early)
      b->status = kernel_cache_acquire(e, r->program, r->loaded, &r->seconds);
    if (r->seconds > 0)
      profile_add_compile(e, r->program, r->seconds);
  }
  return b->status;
}

static afc_status add_movers(batch *b) {
  for (mover *m = b->engine->movers; m < b->engine->movers + MOVER_KINDS; m++)
    if (m->block_bytes && !m->module.function) {
      TRY(text_status(&m->program.source));
      TRY(add_request(b, &m->program, &m->loaded));
    }
  return AFC_OK;
}

static afc_status add_upcoming_plans(batch *b) {
  size_t first = b->requests.count;
  FOR_ITEMS (p, b->engine->upcoming_plans)
    TRY(add_plan(b, *p));
  for (size_t i = first; i < b->requests.count; i++)
    b->requests.at[i].is_early = true;
  return AFC_OK;
}

/* `status` is that of adding the plans. */
static afc_status finish_batch(batch *b, afc_status status) {
  status = status == AFC_OK ? add_movers(b) : status;
  status = status == AFC_OK ? add_upcoming_plans(b) : status;
  status = status == AFC_OK ? serve_requests(b) : status;
  free(b->requests.at);
  return status;
}

afc_status load_plans(engine *e, size_t count, plan *const *plans) {
  batch b = {e, .function = error_function()};
  afc_status status = AFC_OK;
  for (size_t i = 0; i < count && status == AFC_OK; i++)
    status = add_plan(&b, plans[i]);
  return finish_batch(&b, status);
}

afc_status compile_plans(engine *e, size_t count, origin *const *origins) {
  batch b = {e, .function = error_function()};
  afc_status status = AFC_OK;
  for (size_t i = 0; i < count && status == AFC_OK; i++)
    status = add_plan(&b, origins[i]->plan);
  TRY(finish_batch(&b, status));
  for (mover *m = e->movers; m < e->movers + MOVER_KINDS; m++)
    if (m->loaded)
      m->module = m->loaded->module;
  for (size_t i = 0; i < count; i++) {
    plan *p = origins[i]->plan;
    const int64_t *parameters = origins[i]->parameters;
    if (p->is_compiled)
      continue;
    FOR_PROGRAM_STEPS (s, p) {
      kernel_step *k = s->kernel;
      k->bytes_per_point =
          (double)kernel_step_bytes(&p->formula, k, parameters) / kernel_step_points(k, parameters);
      kernel_step_free_code(k);
    }
    p->is_compiled = true;
  }
  return AFC_OK;
}
