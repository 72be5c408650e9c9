/* Decides which reductions become ordinary ops, and so can fuse with anything. */
#include "core/integers.h"
#include "jit/fuse/fuse.h"
#include "jit/schedule/schedule.h"
#include "kernel/compose.h"

/* Each count of pieces needs a kernel of its own, which few results do not pay for. */
enum { MIN_RESULTS = 1 << 12 };

typedef struct notes {
  uint32_t piece_axes;    /* those that count the pieces of a join or the places of a window */
  int64_t largest_source; /* the size of the largest array that the term is computed from */
  bool is_reduced;        /* by a loop, sooner or later */
} notes;

/* Axes count from the last, as they do in broadcasting. */
static uint32_t bit_of(const term *t, int64_t axis) {
  return axis == NO_AXIS ? 0 : 1U << (t->rank - 1 - axis);
}

static uint32_t piece_axes_of(const planner *p, const notes *n, const term *t) {
  const formula *f = p->formula;
  uint32_t axes = 0;
  FOR_TERM_INPUTS (input, p->formula, t)
    axes |= which < node_kinds[t->kind].aligned_inputs ? n[input].piece_axes : 0;
  for (int axis = 0; t->kind == NODE_OVERLAY && !term_is_update(t) && axis < t->rank; axis++)
    if (((const placement *)term_settings(f, t))[axis].start &&
        term_extent(f, t, axis).most <= MAX_SHORT_AXIS)
      axes |= bit_of(t, axis);
  for (int axis = 0; t->kind == NODE_VIEW && axis < term_at(f, t->inputs[0])->rank; axis++) {
    const axis_map *map = (const axis_map *)term_settings(f, t) + axis;
    bool has_pieces = n[t->inputs[0]].piece_axes & bit_of(term_at(f, t->inputs[0]), axis);
    axes |= bit_of(t, map->window) | (has_pieces ? bit_of(t, map->source) : 0);
  }
  return axes;
}

static bool runs_along_pieces(const planner *p, const notes *n, const term *reduction) {
  const term *input = term_at(p->formula, reduction->inputs[0]);
  for (int axis = 0; axis < input->rank; axis++) {
    extent length = term_extent(p->formula, input, axis);
    if (term_settings(p->formula, reduction)[0] >> axis & 1 && length.most > 1 &&
        (length.parameter != NO_PARAMETER ||
         !(n[reduction->inputs[0]].piece_axes & bit_of(input, axis))))
      return false;
  }
  return true;
}

static void find_reduced_terms(const planner *p, notes *n) {
  FOR_TERMS_BACKWARDS (id, p->formula) {
    const term *t = term_at(p->formula, id);
    bool loops = t->kind == NODE_REDUCE && term_reduced_count(p->formula, t) > MAX_UNROLLED;
    FOR_TERM_INPUTS (input, p->formula, t)
      n[input].is_reduced |= loops || n[id].is_reduced;
  }
}

/* Whether it is a short reduction under a long one, such as the distance between each pair of
 * points under a minimum. A kernel has one reduced loop, and storing all the pairs takes much
 * memory. */
static bool is_between_pairs(const planner *p, const notes *n, int id) {
  const term *t = term_at(p->formula, id);
  return n[id].is_reduced && term_reduced_count(p->formula, t) <= MAX_SHORT_AXIS &&
         n[t->inputs[0]].largest_source <= term_size(p->formula, t) / 2;
}

void choose_unrolled_reductions(planner *p) {
  notes *n = planner_scratch(p, notes);
  find_reduced_terms(p, n);
  FOR_TERMS (id, p->formula) {
    const term *t = term_at(p->formula, id);
    n[id].piece_axes = piece_axes_of(p, n, t);
    n[id].largest_source = term_is_data(t) ? term_size(p->formula, t) : 0;
    FOR_TERM_INPUTS (input, p->formula, t)
      n[id].largest_source = max64(n[id].largest_source, n[input].largest_source);
    if (t->kind != NODE_REDUCE)
      continue;
    int64_t count = term_reduced_count(p->formula, t);
    bool gains =
        (count <= MAX_UNROLLED_PIECES && runs_along_pieces(p, n, t)) || is_between_pairs(p, n, id);
    bool is_pinned = p->formula->unrolls_short_sums && count <= MAX_SHORT_AXIS &&
                     depends_on_order(t->op, term_at(p->formula, t->inputs[0])->dtype);
    p->states[id].is_unrolled =
        count <= MAX_UNROLLED || is_pinned || (gains && term_size(p->formula, t) >= MIN_RESULTS);
  }
}
