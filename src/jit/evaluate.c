/* The passes, in order:
 *
 *   walk      lists the pending nodes                    walk.c
 *   segment   cuts a long list into pieces               segments.c
 *   capture   describes a piece as a formula             formula.c
 *   look up   finds the formula's plan, if it has one    plan_cache.c
 *   plan      cuts the formula into kernels, and         plan.c, cuts.c, reuse.c
 *               lowers,                                  lower.c
 *               schedules,                               schedule.c
 *               generates and compiles each              the target, kernel_cache.c
 *   run       gives out buffers, and launches            run.c */
#include "jit/evaluate.h"

#include <stdlib.h>

#include "core/error.h"
#include "jit/formula/segments.h"
#include "jit/run/run.h"

static buffer explained; /* stands for a result that was only described */

static afc_status explain_formula(engine *e, explanation *x) {
  plan *p;
  TRY(plan_build(e, x, &p));
  plan_free(p);
  for (size_t i = 0; i < e->walk.order.count; i++)
    if (e->formula.terms.at[i].is_root)
      e->walk.order.at[i]->temporary = &explained;
  return AFC_OK;
}

static afc_status run_formula(engine *e, explanation *x) {
  if (x)
    return explain_formula(e, x);
  uint64_t hash = formula_hash(&e->formula);
  plan *p = plan_cache_find(&e->plans, &e->formula, hash);
  if (!p) {
    TRY(plan_build(e, NULL, &p));
    plan_cache_add(&e->plans, p, hash);
  }
  return run_plan(e, p);
}

static void drop_temporary(engine *e, node *n) {
  if (n->temporary && n->temporary != &explained)
    pool_release(&e->pool, n->temporary);
  n->temporary = NULL;
}

/* Marks the buffers that only the roots' pending work holds. */
static afc_status find_dying_buffers(engine *e) {
  size_t count = e->walk.order.count;
  TRY(vector_reserve(&e->ending_references, count));
  int64_t *ending = memset(e->ending_references.at, 0, count * sizeof *ending);
  for (size_t i = count; i-- > 0;) {
    const node *n = e->walk.order.at[i];
    term *t = &e->formula.terms.at[i];
    if (!t->is_root && ending[i] != n->references)
      continue;
    t->is_dying = n->kind == NODE_BUFFER && buffer_is_private(n->buffer);
    FOR_TERM_INPUTS (input, t)
      ending[input]++;
  }
  return AFC_OK;
}

static afc_status evaluate_at_once(engine *e, size_t count, node *const *roots, explanation *x) {
  TRY(formula_capture(&e->formula, &e->walk, e->options));
  for (size_t i = 0; i < count; i++)
    if (node_is_pending(roots[i]))
      e->formula.terms.at[roots[i]->slot].is_root = true;
  if (e->graph.orphaned_bytes)
    TRY(find_dying_buffers(e));
  return run_formula(e, x);
}

typedef VECTOR(const listed_node *) node_list;

/* `held` lists the results of earlier segments that are still needed. */
static afc_status evaluate_segment(engine *e, const segments *s, int32_t start, int32_t end,
                                   node_list *held, explanation *x) {
  size_t earlier = held->count, kept = 0;
  walk_begin(&e->walk, &e->graph);
  for (const listed_node *n = &s->nodes[start]; n < &s->nodes[end]; n++)
    if (outlives(n, end)) {
      TRY(vector_push(held, n));
      TRY(walk_add(&e->walk, &e->graph, n->node, false));
    }
  if (held->count == earlier)
    return AFC_OK;
  TRY(formula_capture(&e->formula, &e->walk, e->options));
  for (size_t i = 0; i < held->count; i++) {
    const node *n = held->at[i]->node;
    if (i >= earlier)
      e->formula.terms.at[n->slot].is_root = true;
    else if (n->visit == e->graph.visit && !outlives(held->at[i], end))
      e->formula.terms.at[n->slot].is_dying = true;
  }
  TRY(run_formula(e, x));
  for (size_t i = 0; i < held->count; i++)
    if (!outlives(held->at[i], end))
      drop_temporary(e, held->at[i]->node);
    else if (held->at[i]->last_use < s->count) /* a root needs no watching */
      held->at[kept++] = held->at[i];
  held->count = kept;
  return AFC_OK;
}

static afc_status evaluate_in_segments(engine *e, size_t count, node *const *roots,
                                       explanation *x) {
  segments s;
  node_list held = {0};
  TRY(segments_begin(&s, &e->walk, count, roots));
  afc_status status = AFC_OK;
  for (int32_t start = 0, end; start < s.count && status == AFC_OK; start = end) {
    end = segment_end(&s, start);
    if (end < s.count && !x)
      engine_log(e, "cut after node %d of %d: a kernel takes at most %d nodes", end, s.count,
                 MAX_SEGMENT_NODES);
    status = evaluate_segment(e, &s, start, end, &held, x);
  }
  for (size_t i = 0; i < held.count; i++)
    drop_temporary(e, held.at[i]->node);
  free(held.at);
  free(s.nodes);
  return status;
}

/* All values come before any write, so that a write can never fall into an earlier segment than a
 * read. Those that may be stale come last: a node that they share is then checked. */
static afc_status walk_roots(engine *e, size_t count, node *const *roots) {
  walk_begin(&e->walk, &e->graph);
  for (int repeated = 0; repeated < 2; repeated++)
    for (size_t i = 0; i < count; i++)
      if (roots[i]->kind == NODE_WRITE && roots[i]->was_written == repeated)
        TRY(walk_add(&e->walk, &e->graph, roots[i]->inputs[0], !repeated));
  for (size_t i = 0; i < count; i++)
    if (node_is_pending(roots[i]))
      TRY(walk_add(&e->walk, &e->graph, roots[i], true));
  return AFC_OK;
}

afc_status evaluate(engine *e, size_t count, node *const *roots, explanation *x) {
  TRY(walk_roots(e, count, roots));
  if (e->walk.order.count == 0)
    return AFC_OK;
  for (size_t i = 0; i < e->walk.order.count && !x; i++)
    e->walk.order.at[i]->was_passed = true;
  afc_status status = e->walk.order.count <= MAX_SEGMENT_NODES
                          ? evaluate_at_once(e, count, roots, x)
                          : evaluate_in_segments(e, count, roots, x);
  for (size_t i = 0; i < count; i++) {
    buffer *result = roots[i]->temporary;
    if (status == AFC_OK && result && !x) {
      roots[i]->temporary = NULL;
      node_store(&e->graph, roots[i], result);
    }
    drop_temporary(e, roots[i]);
  }
  return status;
}
