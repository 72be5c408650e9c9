#include "jit/plan/cuts.h"

#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

#include "core/error.h"
#include "core/integers.h"

/* Work is in the op table's unit, for one element. */
enum {
  LOAD_WORK = 2,
  BUFFER_WORK = 64,      /* what writing an element and reading it back is worth */
  HIDDEN_WORK = 32,      /* what a kernel that waits for memory does for free */
  LAUNCH_WORK = 1 << 26, /* in all, not for one element */
  MAX_ROUTES = 8,
  DIRECT_ROUTE = 0,
};

/* A route stands for the views between a term and what is stored. Different routes read different
 * elements at one point of a kernel, so each computes the term again. */
typedef struct demand {
  int route_count;
  uint64_t routes[MAX_ROUTES];
  double route_points[MAX_ROUTES];
  double work;
} demand;

static void add_route(demand *d, uint64_t route, double points) {
  int at = 0;
  while (at < d->route_count && d->routes[at] != route)
    at++;
  if (at == MAX_ROUTES)
    return;
  d->route_count += at == d->route_count;
  d->routes[at] = route;
  d->route_points[at] = fmax(d->route_points[at], points);
}

static double demanded_points(const demand *d) {
  double points = 0;
  for (int i = 0; i < d->route_count; i++)
    points += d->route_points[i];
  return points;
}

static bool is_view(const term *t) { return t->kind == NODE_VIEW || t->kind == NODE_RESHAPE; }

static uint64_t extend_route(const formula *f, int id, int which, uint64_t route) {
  const term *t = &f->terms.at[id], *input = &f->terms.at[t->inputs[which]];
  bool keeps_index =
      t->kind == NODE_OP || t->kind == NODE_WRITE || (t->kind == NODE_OVERLAY && !which);
  if (keeps_index && terms_share_shape(f, t, input))
    return route;
  size_t end = (size_t)id + 1 < f->terms.count ? t[1].first_word : f->words.count;
  uint64_t seed = route + (t->kind == NODE_TAKE ? (uint64_t)t->inputs[1] : 0) + t->kind;
  return XXH3_64bits_withSeed(term_shape(f, t), (end - t->first_word) * sizeof(int64_t), seed);
}

/* A term that is computed more than once answers for all that is under it, which therefore counts
 * as computed once. Lowering judges for itself whether a reduction can be fused. */
static void spread_demand(const formula *f, demand *demands, int id) {
  const term *t = &f->terms.at[id];
  demand *d = &demands[id], once = {0};
  double size = (double)term_size(f, t);
  if (t->is_root)
    add_route(d, DIRECT_ROUTE, size);
  add_route(&once, DIRECT_ROUTE, size);
  if (!is_view(t) && (d->route_count > 1 || demanded_points(d) > size))
    d = &once;
  FOR_TERM_INPUTS (input, t) {
    if (t->kind == NODE_REDUCE)
      add_route(&demands[input], DIRECT_ROUTE, (double)term_size(f, &f->terms.at[input]));
    for (int i = 0; t->kind != NODE_REDUCE && i < d->route_count; i++)
      add_route(&demands[input], extend_route(f, id, which, d->routes[i]), d->route_points[i]);
  }
}

static double work_of(const formula *f, const demand *demands, const term *t) {
  if (t->kind == NODE_CONSTANT)
    return 0;
  if (term_is_leaf(t) || t->kind == NODE_REDUCE)
    return LOAD_WORK;
  double work = t->kind == NODE_OP ? op_table[t->op].cost : !is_view(t);
  FOR_TERM_INPUTS (input, t)
    work += demands[input].work;
  return fmin(work, (double)term_size(f, t) + LAUNCH_WORK);
}

static const char *reason_to_cut(const demand *d, double size) {
  double points = demanded_points(d), times = points / size;
  if ((fmin(d->route_count, times) - 1) * d->work > BUFFER_WORK)
    return "several views would each compute it again";
  if (times >= 2 && d->work >= HIDDEN_WORK && (points - size) * d->work >= LAUNCH_WORK)
    return "a broadcast would compute it again and again";
  return NULL;
}

afc_status cuts_begin(const formula *f, term_state *states) {
  int count = (int)f->terms.count;
  demand *demands = calloc(f->terms.count, sizeof *demands);
  if (!demands)
    return fail_out_of_memory();
  for (int id = count - 1; id >= 0; id--)
    spread_demand(f, demands, id);
  for (int id = 0; id < count; id++) {
    const term *t = &f->terms.at[id];
    demands[id].work = work_of(f, demands, t);
    const char *cut = is_view(t) ? NULL : reason_to_cut(&demands[id], (double)term_size(f, t));
    states[id] = (term_state){cut, cut || t->is_root, .consumer = NO_TERM};
    demands[id].work = cut ? LOAD_WORK : demands[id].work;
    FOR_TERM_INPUTS (input, t) {
      int *consumer = &states[input].consumer;
      *consumer = *consumer == NO_TERM || *consumer == id ? id : SEVERAL_TERMS;
    }
  }
  free(demands);
  return AFC_OK;
}

static void want(term_state *state, const char *reason) {
  state->cut = state->cut ? state->cut : reason;
  state->is_stored = state->is_wanted = true;
}

void cut_reduction(const formula *f, term_state *states, int reduction) {
  int id = reduction;
  for (int above; !states[id].is_stored && (above = states[id].consumer) >= 0; id = above) {
    const term *t = &f->terms.at[above];
    if (states[above].is_stored || t->kind != NODE_OP ||
        term_size(f, t) > term_size(f, &f->terms.at[reduction]))
      break;
  }
  want(&states[id], "a reduction cannot share the loops of what reads it");
}

/* How many terms each is the first to need, among those that the stored term computes itself. */
static void weigh(const formula *f, const term_state *states, int stored, int *weights,
                  int *owners) {
  owners[stored] = stored;
  for (int id = stored; id >= 0; id--)
    if (owners[id] != 0 && (id == stored || !states[id].is_stored))
      FOR_TERM_INPUTS (input, &f->terms.at[id])
        owners[input] = id;
  for (int id = 0; id <= stored; id++) {
    weights[id] += owners[id] != 0;
    if (owners[id] != 0 && id != stored)
      weights[owners[id]] += weights[id];
  }
}

afc_status cut_in_half(const formula *f, term_state *states, int stored) {
  int *weights = calloc(2 * f->terms.count, sizeof *weights), best = NO_TERM;
  if (!weights)
    return fail_out_of_memory();
  weigh(f, states, stored, weights, weights + f->terms.count);
  double least = INFINITY;
  for (int id = 0; id < stored; id++) {
    const term *t = &f->terms.at[id];
    if (weights[id] == 0 || term_is_leaf(t) || states[id].is_stored)
      continue;
    /* Evenness counts, but a buffer larger than the result counts for more. */
    double unevenness = fabs((double)weights[id] / weights[stored] - 0.5);
    double excess = (double)term_size(f, t) / (double)term_size(f, &f->terms.at[stored]);
    double penalty = unevenness + log2(fmax(excess, 1)) / 8;
    best = penalty < least ? id : best;
    least = fmin(least, penalty);
  }
  free(weights);
  if (best == NO_TERM)
    return fail(AFC_ERROR_LIMIT, "one operation's index arithmetic is too large for a kernel");
  want(&states[best], "the kernel would be too large");
  return AFC_OK;
}
