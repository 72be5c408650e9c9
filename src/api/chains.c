#include "api/chains.h"

#include <stdlib.h>

#include "api/context.h"
#include "core/error.h"
#include "core/integers.h"
#include "jit/evaluate.h"

enum {
  MAX_HELD_DEPTH = 256,
  MAX_WATCHED = 16,
  EARLY_STAGES = 8,     /* enough kernels to be worth an evaluation of their own */
  MAX_PINNED_SIZES = 4, /* a chain may pin buffers of less than so many times its own size */
};

typedef VECTOR(node *) node_list;

/* The bytes in buffers under a node that no handle holds, and that this walk has not yet counted.
 */
static int64_t orphans_under(engine *e, node *n) {
  walk *w = &e->capture.walk;
  size_t first = w->order.count;
  int64_t bytes = 0;
  if (walk_add(w, &e->graph, n, false) != AFC_OK)
    return 0;
  for (size_t i = first; i < w->order.count; i++) {
    const node *under = w->order.at[i];
    bytes += under->kind == NODE_BUFFER && under->handles == 0 ? node_bytes(under) : 0;
  }
  return bytes;
}

/* Evaluating early must not change the value, as it could for one that reads a window. */
static bool can_store(const node *n) { return n && n->inputs[0] && !n->reads_window; }

static void choose(engine *e, node *n, const char *reason, node_list *chosen) {
  if (reason && vector_push(chosen, n) == AFC_OK)
    engine_log(e, "cut at an array of shape %s: %s", SHAPE_TEXT(n), reason);
}

static bool store_chosen(context *c, node_list *chosen) {
  c->engine.why_unasked = "its pending work was piling up";
  bool stored = chosen->count && context_check_not_capturing(c) == AFC_OK &&
                evaluate(&c->engine, chosen->count, chosen->at, NULL) == AFC_OK;
  c->engine.why_unasked = NULL;
  free(chosen->at);
  return stored;
}

/* ---- Held arrays ---- */

static node *node_of(const context *c, uint64_t handle) {
  const handle_slot *slot = handle_find(&c->handles, handle);
  return slot && can_store(slot->node) ? slot->node : NULL;
}

static bool is_affordable(const engine *e, const node *n) {
  return node_bytes(n) <= e->graph.orphaned_bytes || engine_has_room(e, node_bytes(n));
}

static bool may_pin_too_much(const context *c, const node *n) {
  int64_t orphans = c->engine.graph.orphaned_bytes;
  return orphans > c->chains.seen_orphans && orphans / MAX_PINNED_SIZES >= node_bytes(n);
}

/* Deep chains go together, since the variables of one loop share their work. */
static void store_held(context *c, bool any_is_deep) {
  engine *e = &c->engine;
  char error[ERROR_MESSAGE_BYTES];
  snprintf(error, sizeof error, "%s", afc_last_error());
  node_list chosen = {0};
  walk_begin(&e->capture.walk, &e->graph);
  FOR_ITEMS (handle, c->chains.extended) {
    node *n = node_of(c, *handle);
    if (n && any_is_deep && n->depth >= MAX_HELD_DEPTH / 2 && is_affordable(e, n))
      choose(e, n, "it is held, and its pending chain is long", &chosen);
    else if (n && may_pin_too_much(c, n) && orphans_under(e, n) / MAX_PINNED_SIZES >= node_bytes(n))
      choose(e, n, "it is held, and its pending work pins several times its size", &chosen);
  }
  bool has_failed = chosen.count > 0;
  has_failed &= !store_chosen(c, &chosen);
  c->chains.patience = has_failed ? 2 * c->chains.patience + 1 : 0;
  error_restore(error);
}

/* The newest stay, since what they read may lose its handle only later in the pass. */
static void forget_settled(context *c) {
  chains *all = &c->chains;
  size_t kept = 0;
  FOR_ITEMS (handle, all->extended)
    if (node_of(c, *handle))
      all->extended.at[kept++] = *handle;
  all->extended.count = kept < MAX_WATCHED ? kept : MAX_WATCHED;
  memmove(all->extended.at, all->extended.at + kept - all->extended.count,
          all->extended.count * sizeof *all->extended.at);
}

void chains_check_held(context *c) {
  chains *all = &c->chains;
  if (all->extended.count == 0)
    return;
  bool is_deep = false, is_heavy = false;
  FOR_ITEMS (handle, all->extended) {
    const node *n = node_of(c, *handle);
    is_deep |= n && n->depth >= MAX_HELD_DEPTH && is_affordable(&c->engine, n);
    is_heavy |= n && may_pin_too_much(c, n);
  }
  if ((is_deep || is_heavy) && all->skipped++ >= all->patience) {
    all->skipped = 0;
    store_held(c, is_deep);
  }
  forget_settled(c);
  all->earlier = all->extended.count;
  all->seen_orphans = c->engine.graph.orphaned_bytes;
}

/* Elementwise passes gain from sharing a kernel. In any other, fusing with the pass before would
 * compute that one again and again, in a kernel that is slow to compile. */
void chains_end_pass(context *c, node *old, const node *value) {
  engine *e = &c->engine;
  if (!can_store(old) || value->mixings <= old->mixings || value->size != old->size ||
      !is_affordable(e, old) || c->chains.skipped++ < c->chains.patience)
    return;
  char error[ERROR_MESSAGE_BYTES];
  snprintf(error, sizeof error, "%s", afc_last_error());
  node_list chosen = {0};
  choose(e, old, "a loop has replaced it, and is about to build on it again", &chosen);
  for (size_t i = 0; i < c->chains.earlier; i++) {
    node *n = node_of(c, c->chains.extended.at[i]);
    if (n && n != old && is_affordable(e, n))
      choose(e, n, "it is held in the same loop", &chosen);
  }
  c->chains.skipped = 0;
  c->chains.patience = store_chosen(c, &chosen) ? 0 : 2 * c->chains.patience + 1;
  error_restore(error);
}

/* What a plan would store of the last stage under an array: its result, with the elementwise work
 * that follows. NULL if the array is larger, since that work could then share the stage's rows. */
static node *last_stage_under(node *array) {
  node *stored = array, *n = array;
  while (!node_is_stage(n)) {
    node *next = n->inputs[0];
    for (int i = 1; node_input(n, i); i++)
      if (node_fresh_stages(node_input(n, i)) > node_fresh_stages(next))
        next = node_input(n, i);
    if (!node_fresh_stages(next))
      return NULL;
    bool follows = next->size == n->size && (n->kind == NODE_OP || n->kind == NODE_MAP ||
                                             (n->kind == NODE_RESHAPE && n != stored));
    stored = follows ? stored : next;
    n = next;
  }
  return n->size >= array->size ? stored : NULL;
}

/* A program that keeps an update, as a layer keeps its cache, will need what went into it. If that
 * is many kernels, a GPU can run them while the host records the rest. */
static void start_early(context *c, node *n) {
  engine *e = &c->engine;
  if (!e->device->streams || n->kind != NODE_OVERLAY || n->op != OVERLAY_UPDATE ||
      node_fresh_stages(n->inputs[1]) < EARLY_STAGES)
    return;
  node *stage = last_stage_under(n->inputs[1]);
  if (!can_store(stage) || !is_affordable(e, stage))
    return;
  char error[ERROR_MESSAGE_BYTES];
  snprintf(error, sizeof error, "%s", afc_last_error());
  node_list chosen = {0};
  choose(e, stage, "the GPU can start on it while more is recorded", &chosen);
  bool is_stored = store_chosen(c, &chosen);
  /* What lies above the stage would otherwise pass its old depth on to the next layer. */
  walk_begin(&e->capture.walk, &e->graph);
  if (is_stored && walk_add(&e->capture.walk, &e->graph, n, false) == AFC_OK)
    FOR_ITEMS (above, e->capture.walk.order)
      node_recount(*above);
  error_restore(error);
}

void chains_note_held(context *c, uint64_t handle) {
  node *n = node_of(c, handle);
  if (n)
    start_early(c, n);
  /* With no room to note it, the chain only stays pending for longer. */
  if (n && vector_push(&c->chains.extended, handle) == AFC_OK && n->depth >= 2 * MAX_HELD_DEPTH)
    chains_check_held(c); /* for a loop that ends no scope and evaluates nothing */
}

/* ---- All arrays ---- */

static const char *reason_to_store(engine *e, node *n, bool is_short_of_memory) {
  if (!can_store(n) || n->references != n->handles) /* only the ends of chains */
    return NULL;
  if (n->reruns == MAX_RERUNS && n->first_passed)
    return "evaluations keep computing its growing chain again";
  if (is_short_of_memory && orphans_under(e, n) >= 2 * node_bytes(n))
    return "its pending work holds too much memory";
  return NULL;
}

bool chains_check_all(context *c, bool is_out_of_memory) {
  engine *e = &c->engine;
  int64_t *tolerated = &c->chains.tolerated_orphans;
  *tolerated = min64(*tolerated, e->graph.orphaned_bytes);
  bool is_short = is_out_of_memory || e->graph.orphaned_bytes - *tolerated > engine_budget(e) / 4;
  if (!is_short && !e->graph.has_reruns)
    return false;

  char error[ERROR_MESSAGE_BYTES];
  snprintf(error, sizeof error, "%s", afc_last_error());
  node_list chosen = {0};
  walk_begin(&e->capture.walk, &e->graph);
  FOR_ITEMS (slot, c->handles.slots)
    choose(e, slot->node, reason_to_store(e, slot->node, is_short), &chosen);
  bool stored = store_chosen(c, &chosen);
  error_restore(error);
  e->graph.has_reruns = false;
  if (is_short)
    *tolerated = e->graph.orphaned_bytes;
  return stored;
}
