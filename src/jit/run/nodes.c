/* Joins a plan to the graph: binds it to the nodes that its formula describes, runs it, and gives
 * those nodes the buffers that it computed. */
#include "core/error.h"
#include "jit/function/linker.h"

static node *node_at(const engine *e, int id) { return described_node(&e->description, id); }

static buffer *buffer_of(const node *n) {
  return n->temporary ? n->temporary : n->kind == NODE_BUFFER ? n->buffer : NULL;
}

/* ---- Before the run ---- */

static term_binding binding_of(const node *n) {
  if (buffer_of(n))
    return (term_binding){.address = (uintptr_t)buffer_of(n)->address};
  switch (n->kind) {
  case NODE_WINDOW: return (term_binding){.address = (uintptr_t)n->window.address};
  case NODE_WRITE: return (term_binding){.address = (uintptr_t)n->inputs[1]->window.address};
  case NODE_CALL:
    return (term_binding){.settings = call_settings(call_header_in(node_parameters(n)))};
  default: return (term_binding){.bits = n->bits};
  }
}

/* The caller's CUDA graph keeps addresses, so whatever it reads must never be reused. */
static void pin(const node *n) {
  if (buffer_of(n))
    buffer_of(n)->pinned = true;
  else if (n->kind == NODE_WINDOW && n->window.import)
    n->window.import->pinned = true;
}

static check_bounds bounds_of_check(const formula *f, const term *t, const term_binding *terms) {
  uint64_t low = terms[t->inputs[0]].bits, end = terms[t->inputs[1]].bits;
  return (check_bounds){(check_kind)term_settings(f, t)[0], t->dtype,
                        t->dtype == AFC_I32 ? (int32_t)low : (int64_t)low,
                        t->dtype == AFC_I32 ? (int32_t)end : (int64_t)end};
}

/* Finds the checks that each term depends on, and gives the new ones their error words. */
static afc_status bind_checks(engine *e, const formula *f) {
  term_binding *terms = e->bindings.terms.at;
  TRY(checks_begin_run(&e->checks, f->aliases.count, e->is_capturing));
  FOR_TERMS (id, f) {
    const term *t = term_at(f, id);
    const node *n = node_at(e, id);
    term_binding *own = &terms[id];
    if (buffer_of(n))
      TRY(checks_join(&e->checks, &own->check, buffer_of(n)->check));
    else if (t->kind == NODE_WINDOW)
      TRY(checks_join_window(&e->checks, &own->check, n));
    FOR_TERM_INPUTS (input, f, t)
      if (t->kind != NODE_WRITE || which == 0)
        TRY(checks_join(&e->checks, &own->check, terms[input].check));
    if (term_is_check(t))
      TRY(checks_add(&e->checks, bounds_of_check(f, t, terms), e->is_capturing, &own->check,
                     &own->error_word));
  }
  return AFC_OK;
}

/* A function's results depend on all its checks, so a linked one needs only its word. */
static afc_status link_checks(engine *e, const formula *f) {
  term_binding *terms = e->bindings.terms.at;
  FOR_TERMS (id, f)
    if (term_is_check(term_at(f, id)))
      TRY(linker_error_word(e->linker, bounds_of_check(f, term_at(f, id), terms), &terms[id].bits));
  return AFC_OK;
}

static afc_status bind(engine *e, const formula *f) {
  TRY(vector_reserve(&e->bindings.terms, f->terms.count));
  e->bindings.parameters = e->description.values.at;
  bool has_checks = e->checks.windows.count;
  FOR_TERMS (id, f) {
    const node *n = node_at(e, id);
    e->bindings.terms.at[id] = binding_of(n);
    has_checks |= term_is_check(term_at(f, id)) || (buffer_of(n) && buffer_of(n)->check);
    if (e->is_capturing)
      pin(n);
  }
  return !has_checks ? AFC_OK : e->linker ? link_checks(e, f) : bind_checks(e, f);
}

/* ---- After it ---- */

static void note_writes(engine *e, const plan *p) {
  for (const step *s = p->steps.at; s < p->steps.at + e->bindings.steps_done; s++)
    FOR_ITEMS (o, s->writes)
      if (!s->is_continued && term_at(&p->formula, o->term)->kind == NODE_WRITE) {
        e->writes++;
        checks_note_write(&e->checks, node_at(e, o->term)->inputs[1],
                          e->bindings.terms.at[o->term].check);
      }
}

static buffer *take_memory(engine *e, const home *h) {
  node *leaf = h->leaf == NO_TERM ? NULL : node_at(e, h->leaf);
  if (leaf && !leaf->temporary)
    return node_take_buffer(&e->graph, leaf);
  buffer **place = leaf ? &leaf->temporary : &e->bindings.blocks.at[h->block].buffer;
  buffer *taken = *place;
  *place = NULL;
  return taken;
}

static bool has_overwritten_an_array(const engine *e, const plan *p) {
  FOR_ITEMS (h, p->homes)
    if (h->leaf != NO_TERM && h->written_step < e->bindings.steps_done &&
        !term_at(&p->formula, h->leaf)->is_temporary)
      return true;
  return false;
}

/* After a failure, an array whose buffer was overwritten lives on only in the values so far, so
 * they all become buffers. */
static void store_results(engine *e, const plan *p, bool has_failed) {
  int done = e->bindings.steps_done;
  if (has_failed && !has_overwritten_an_array(e, p))
    return;
  FOR_ITEMS (h, p->homes) {
    if (h->term == NO_TERM || h->written_step >= done || h->last_step < done)
      continue;
    buffer *result = node_retain(node_at(e, h->term))->temporary = take_memory(e, h);
    result->address = (void *)e->bindings.terms.at[h->term].address; /* an heir has its own */
    check_release(result->check);
    result->check = check_retain(e->bindings.terms.at[h->term].check);
  }
  /* Storing a node lets go of its inputs, so none is stored until all have their memory. */
  FOR_ITEMS (h, p->homes) {
    if (h->term == NO_TERM || h->written_step >= done || h->last_step < done)
      continue;
    node *n = node_at(e, h->term);
    if (h->is_kept || has_failed) {
      node_store(&e->graph, n, n->temporary);
      n->temporary = NULL;
    }
    node_release(&e->graph, n);
  }
}

afc_status run_on_nodes(engine *e, plan *p) {
  TRY(bind(e, &p->formula));
  afc_status status = run_plan(e, p, &e->bindings);
  if (status == AFC_OK) /* or a second attempt would have another plan */
    policy_note_computed(&e->description);
  if (p->formula.aliases.count)
    note_writes(e, p);
  store_results(e, p, status != AFC_OK);
  for (size_t i = e->bindings.blocks.count; i-- > 0;) /* so that the next run gets them in order */
    if (e->bindings.blocks.at[i].buffer)
      pool_release(&e->pool, e->bindings.blocks.at[i].buffer);
  return status;
}
