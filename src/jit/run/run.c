#include "jit/run/run.h"

#include <inttypes.h>

#include "core/error.h"
#include "jit/run/kernel_cache.h"

/* Bindings are numbered from the most negative. */
enum { BINDING_BIAS = -BIND_BACKWARDS };

static uint64_t *binding(engine *e, int which) { return &e->bindings.at[which + BINDING_BIAS]; }

static buffer *buffer_of(const node *n) {
  return n->temporary ? n->temporary : n->kind == NODE_BUFFER ? n->buffer : NULL;
}

/* A captured graph keeps addresses, so whatever it reads must never be reused. */
static void pin(const node *n) {
  if (buffer_of(n))
    buffer_of(n)->pinned = true;
  else if (n->kind == NODE_WINDOW && n->window.import)
    n->window.import->pinned = true;
}

static afc_status bind_leaves(engine *e) {
  size_t count = e->walk.order.count;
  TRY(vector_reserve(&e->bindings, 2 * count + BINDING_BIAS));
  TRY(vector_reserve(&e->results, count));
  for (size_t i = 0; i < count; i++) {
    const node *n = e->walk.order.at[i];
    e->results.at[i] = NULL;
    if (buffer_of(n))
      *binding(e, (int)i) = (uintptr_t)buffer_of(n)->address;
    else if (n->kind == NODE_WINDOW)
      *binding(e, (int)i) = (uintptr_t)n->window.address;
    else if (n->kind == NODE_CONSTANT)
      *binding(e, literal_binding(&e->formula, (int)i)) = n->bits;
    if (e->is_capturing)
      pin(n);
  }
  return AFC_OK;
}

static afc_status acquire(engine *e, int64_t bytes, int bound_to, buffer **acquired) {
  TRY(pool_acquire(&e->pool, bytes, acquired));
  (*acquired)->pinned = e->is_capturing;
  *binding(e, bound_to) = (uintptr_t)(*acquired)->address;
  return AFC_OK;
}

static afc_status keep_for_replay(engine *e, loaded_kernel *k) {
  for (size_t i = 0; i < e->captured.count; i++)
    if (e->captured.at[i] == k)
      return AFC_OK;
  TRY(vector_push(&e->captured, k));
  kernel_cache_retain(k);
  return AFC_OK;
}

static afc_status launch(engine *e, step *s) {
  if (e->is_capturing)
    TRY(keep_for_replay(e, s->kernel));
  *binding(e, BIND_BACKWARDS) = e->goes_backwards = !e->goes_backwards;
  for (int i = 0; i < s->launch_count; i++) {
    *binding(e, BIND_COMBINING) = (uint64_t)i;
    for (size_t j = 0; j < s->patches.count; j++)
      s->arguments.at[s->patches.at[j].slot] = *binding(e, s->patches.at[j].binding);
    engine_log(e, "launch %s on %s: %" PRId64 " blocks, %d-bit indices", s->kernel->name,
               e->device->name, s->grids[i].blocks, s->index_bits);
    TRY(e->device->methods->launch(e->device, &s->kernel->module, &s->grids[i], s->arguments.at));
    e->launches++;
    e->last_index_bits = s->index_bits;
  }
  return AFC_OK;
}

static buffer *take_from_donor(engine *e, int donor) {
  node *n = e->walk.order.at[donor];
  buffer **holder = e->results.at[donor] ? &e->results.at[donor] : &n->temporary, *taken = *holder;
  *holder = NULL;
  return taken ? taken : node_take_buffer(&e->graph, n);
}

static void release_result(engine *e, size_t term) {
  if (e->results.at[term])
    pool_release(&e->pool, e->results.at[term]);
  e->results.at[term] = NULL;
}

static afc_status run_step(engine *e, step *s) {
  for (size_t i = 0; i < s->outputs.count; i++) {
    const output *o = &s->outputs.at[i];
    if (o->cut)
      engine_log(e, "cut at an array of shape %s: %s", SHAPE_TEXT(e->walk.order.at[o->term]),
                 o->cut);
    if (o->donor == NO_TERM)
      TRY(acquire(e, o->bytes, o->term, &e->results.at[o->term]));
    else
      *binding(e, o->term) = *binding(e, o->donor);
  }
  buffer *partials = NULL;
  if (s->partial_bytes)
    TRY(acquire(e, s->partial_bytes, BIND_PARTIALS, &partials));
  afc_status status = launch(e, s);
  if (partials)
    pool_release(&e->pool, partials);
  TRY(status);
  e->writing_launches += s->writes_windows;
  for (size_t i = 0; i < s->outputs.count; i++)
    if (s->outputs.at[i].donor != NO_TERM)
      e->results.at[s->outputs.at[i].term] = take_from_donor(e, s->outputs.at[i].donor);
  for (size_t i = 0; i < s->releases.count; i++)
    release_result(e, (size_t)s->releases.at[i]);
  return AFC_OK;
}

afc_status run_plan(engine *e, plan *p) {
  TRY(bind_leaves(e));
  afc_status status = AFC_OK;
  for (size_t i = 0; i < p->steps.count && status == AFC_OK; i++)
    status = run_step(e, &p->steps.at[i]);
  for (size_t i = 0; i < e->walk.order.count; i++)
    if (status != AFC_OK)
      release_result(e, i);
    else if (e->results.at[i])
      e->walk.order.at[i]->temporary = e->results.at[i];
  return status;
}
