/* Decides which reductions and sorts become ordinary ops, and so can fuse with anything. */
#include "core/integers.h"
#include "jit/fuse/fuse.h"
#include "jit/schedule/schedule.h"
#include "kernel/compose.h"

/* Each count of pieces needs a kernel of its own, which few results do not pay for. */
enum { MIN_RESULTS = 1 << 12 };

enum {
  MAX_BLOCK = 36,        /* of a small table that is reduced in several ways */
  MAX_RANKED_WORK = 256, /* the length of a sorted row, times the ranks that are read */
};

/* ---- Sorts ---- */

/* A short sort of which few ranks are read, as for a median, need not be stored. */
void choose_unrolled_sorts(planner *p) {
  const formula *f = p->formula;
  int64_t *reads = planner_scratch(p, int64_t); /* how many elements of each term, at most */
  FOR_TERMS_BACKWARDS (id, f) {
    const term *t = term_at(f, id);
    int64_t size = term_size(f, t);
    bool is_whole = p->states[id].is_stored || !node_kinds[t->kind].is_view;
    FOR_TERM_INPUTS (input, f, t) {
      int64_t all = term_size(f, term_at(f, input));
      bool picks = node_kinds[t->kind].is_view || (t->kind == NODE_TAKE && !which);
      reads[input] = min64(all, reads[input] + (!picks ? all : is_whole ? size : reads[id]));
    }
    if (t->kind != NODE_SORT || t->op & SORT_POSITIONS || p->states[id].is_stored)
      continue;
    extent length = term_extent(f, t, t->rank - 1);
    int64_t rows = size / length.most, ranks = ceil_div(reads[id], rows);
    p->states[id].is_unrolled = length.parameter == NO_PARAMETER &&
                                length.most <= MAX_UNROLLED_PIECES && rows >= MIN_RESULTS &&
                                (ranks < length.most || ranks <= MAX_UNROLLED) &&
                                ranks * length.most <= MAX_RANKED_WORK;
  }
}

/* ---- Reductions ---- */

typedef struct notes {
  uint32_t piece_axes;    /* those that count the pieces of a join or the places of a window */
  int64_t largest_source; /* the size of the largest array that the term is computed from */
  int64_t largest_reader; /* of the terms that are computed from it before a loop reduces them */
  int64_t longest_loop;   /* of the reductions that read it, sooner or later */
} notes;

/* Axes count from the last, as they do in broadcasting. */
static uint32_t bit_of(const term *t, int64_t axis) {
  return axis == NO_AXIS ? 0 : 1U << (t->rank - 1 - axis);
}

static uint32_t piece_axes_of(const planner *p, const notes *n, int id) {
  const formula *f = p->formula;
  const term *t = term_at(f, id);
  uint32_t axes = t->kind == NODE_SORT && is_unrolled(p, id) ? bit_of(t, t->rank - 1) : 0;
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

/* Whether it reduces tiny blocks, as pooling by a reshape does. No axis is worth a loop then. */
static bool reduces_blocks(const formula *f, const term *reduction) {
  loop_shape shape = term_reduced_shape(f, reduction);
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.at[axis].most > MAX_UNROLLED)
      return false;
  return true;
}

static void find_reduced_terms(const planner *p, notes *n) {
  FOR_TERMS_BACKWARDS (id, p->formula) {
    const term *t = term_at(p->formula, id);
    int64_t count = t->kind == NODE_REDUCE ? term_reduced_count(p->formula, t) : 1;
    int64_t largest = max64(n[id].largest_reader, term_size(p->formula, t));
    FOR_TERM_INPUTS (input, p->formula, t) {
      n[input].longest_loop = max64(n[input].longest_loop, max64(n[id].longest_loop, count));
      n[input].largest_reader = max64(n[input].largest_reader, count > MAX_UNROLLED ? 0 : largest);
    }
  }
}

static bool has_fixed_depth(const formula *f, const term *reduction) {
  loop_shape shape = term_reduced_shape(f, reduction);
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.at[axis].parameter != NO_PARAMETER)
      return false;
  return true;
}

/* Whether it is a short reduction under a long one, such as the distance between each pair of
 * points under a minimum. A kernel has one reduced loop, and storing all the pairs takes much
 * memory. The pairs with a few centres are no more than the points' coordinates, and are worth it
 * only if nothing reads them again, as a second product would. */
static bool is_between_pairs(const planner *p, const notes *n, int id) {
  const term *t = term_at(p->formula, id);
  int64_t depth = term_reduced_count(p->formula, t), pairs = term_size(p->formula, t);
  bool has_few_centres = n[id].longest_loop <= MAX_SHORT_ROW && n[id].largest_reader <= pairs;
  int64_t coordinates = has_few_centres ? min64(depth, 2L * MAX_UNROLLED) : 1;
  return n[id].longest_loop > MAX_UNROLLED &&
         depth <= (has_few_centres ? MAX_UNROLLED_PIECES : MAX_SHORT_AXIS) &&
         has_fixed_depth(p->formula, t) && n[id].largest_source / coordinates <= pairs / 2;
}

static bool have_one_shape(const formula *f, const term *a, const term *b) {
  for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++)
    if (!extents_equal(term_extent(f, a, axis), term_extent(f, b, axis)))
      return false;
  return a->rank == b->rank;
}

/* Whether small tables are reduced along different axes, as for the sums of their rows and of their
 * columns. Loops along those could not share a kernel. */
static bool reduces_tables(const formula *f, const term *reduction) {
  const term *tables = term_at(f, reduction->inputs[0]);
  int64_t own = term_settings(f, reduction)[0], axes = own, block = 1;
  bool has_other_ways = false;
  FOR_TERMS (id, f) {
    const term *other = term_at(f, id);
    if (other->kind != NODE_REDUCE || term_reduced_count(f, other) > MAX_BLOCK ||
        !have_one_shape(f, tables, term_at(f, other->inputs[0])))
      continue;
    axes |= term_settings(f, other)[0];
    has_other_ways |= term_reduced_axes(f, other) != term_reduced_axes(f, reduction);
  }
  for (int axis = 0; axis < tables->rank; axis++)
    block *= axes >> axis & 1 ? term_extent(f, tables, axis).most : 1;
  return has_other_ways && block <= MAX_BLOCK && has_fixed_depth(f, reduction);
}

static bool gains_from_unrolling(const planner *p, const notes *n, int id) {
  const term *t = term_at(p->formula, id);
  return (term_reduced_count(p->formula, t) <= MAX_UNROLLED_PIECES &&
          (runs_along_pieces(p, n, t) || reduces_blocks(p->formula, t) ||
           reduces_tables(p->formula, t))) ||
         is_between_pairs(p, n, id);
}

void choose_unrolled_reductions(planner *p) {
  notes *n = planner_scratch(p, notes);
  find_reduced_terms(p, n);
  FOR_TERMS (id, p->formula) {
    const term *t = term_at(p->formula, id);
    n[id].piece_axes = piece_axes_of(p, n, id);
    n[id].largest_source = term_is_data(t) ? term_size(p->formula, t) : 0;
    FOR_TERM_INPUTS (input, p->formula, t)
      n[id].largest_source = max64(n[id].largest_source, n[input].largest_source);
    if (t->kind != NODE_REDUCE)
      continue;
    int64_t count = term_reduced_count(p->formula, t);
    bool is_pinned = p->formula->unrolls_short_sums && count <= MAX_SHORT_AXIS &&
                     depends_on_order(t->op, term_at(p->formula, t->inputs[0])->dtype);
    p->states[id].is_unrolled =
        count <= MAX_UNROLLED || is_pinned ||
        (term_size(p->formula, t) >= MIN_RESULTS && gains_from_unrolling(p, n, id));
  }
}
