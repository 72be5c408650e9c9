/* Prepares sums over packed weights for their schedule: see jit/schedule/packed.c. */
#include "core/integers.h"
#include "jit/fuse/fuse.h"
#include "jit/schedule/schedule.h"

enum {
  MIN_BYTES_FOR_A_COPY = 4 << 20
}; /* of weights: fewer take less time than its launch saves */

typedef struct notes {
  int64_t integers, others; /* the bytes of the largest array of each kind under the term */
  int sum;                  /* the sum that reads it through elementwise ops alone, or 0 */
  int64_t outer_count;      /* of the sum that reads it through those and views, or 0 */
} notes;

static bool is_packed_sum(const planner *p, const notes *n, int id) {
  const term *t = term_at(p->formula, id);
  return t->kind == NODE_REDUCE && t->op == REDUCE_sum && t->dtype == AFC_F32 && n[id].others &&
         n[id].integers >= n[id].others / 2 && term_size(p->formula, t) >= MIN_PACKED_COLUMNS &&
         n[id].integers >= MIN_PACKED_BYTES;
}

/* The number of the sum's results that read each element of the term, which varies along the sum;
 * or else 0. */
static int64_t readers_of(const formula *f, const term *t, const term *sum) {
  const term *summed = term_at(f, sum->inputs[0]);
  int64_t readers = 1, length = 1;
  for (int axis = 0; axis < summed->rank; axis++) {
    int own_axis = axis - (summed->rank - t->rank);
    int64_t own = own_axis < 0 ? 1 : term_extent(f, t, own_axis).most;
    if (term_settings(f, sum)[0] >> axis & 1)
      length *= own;
    else if (own == 1)
      readers *= term_extent(f, summed, axis).most;
  }
  return length > 1 ? readers : 0;
}

static bool only_copies(const formula *f, const term *t) {
  return node_kinds[t->kind].is_view ||
         (t->kind == NODE_OP && t->op == OP_cast && term_at(f, t->inputs[0])->dtype == t->dtype);
}

/* Where the lanes are columns, one scalar of the rows goes with a whole vector of weights. Any work
 * on that scalar would cost as much as the unpacking does. */
static void store_rows(planner *p, int id) {
  const formula *f = p->formula;
  while (only_copies(f, term_at(f, id)))
    id = term_at(f, id)->inputs[0];
  if (!term_is_leaf(term_at(f, id)) && !p->states[id].is_stored)
    cut_at(p, id, "each column of packed weights would compute it again");
}

/* Whether the term's elements start off a vector's boundary, as far as its views tell. */
static bool is_unaligned(const formula *f, int id) {
  const term *t = term_at(f, id);
  if (!node_kinds[t->kind].is_view)
    return t->kind == NODE_WINDOW && t->alignment < MAX_ALIGNMENT && term_is_dense(f, t);
  int last = term_at(f, t->inputs[0])->rank - 1;
  bool is_shifted =
      t->kind == NODE_VIEW && last >= 0 &&
      ((const axis_map *)term_settings(f, t))[last].offset * dtype_bytes(t->dtype) % MAX_ALIGNMENT;
  return is_shifted || is_unaligned(f, t->inputs[0]);
}

/* A GPU's thread reads many neighbours in the rows, which takes four times as long if they are not
 * aligned. Their view is then copied, which changes nothing else in the kernel. */
static void align_rows(planner *p, int id) {
  const formula *f = p->formula;
  while (term_at(f, id)->kind == NODE_OP && term_at(f, id)->op == OP_cast)
    id = term_at(f, id)->inputs[0];
  if (node_kinds[term_at(f, id)->kind].is_view && is_unaligned(f, id))
    cut_at(p, id, "packed weights need their rows aligned");
}

void prepare_packed_sums(planner *p) {
  const formula *f = p->formula;
  notes *n = planner_scratch(p, notes);
  FOR_TERMS (id, f) {
    const term *t = term_at(f, id);
    if (term_is_data(t))
      *(is_packed_dtype(t->dtype) ? &n[id].integers : &n[id].others) = term_bytes(f, t);
    FOR_TERM_INPUTS (input, f, t) {
      const term *from = term_at(f, input);
      bool is_result = p->states[input].is_stored && !term_is_data(from);
      n[id].integers = max64(n[id].integers, is_result ? 0 : n[input].integers);
      n[id].others = max64(n[id].others, is_result ? term_bytes(f, from) : n[input].others);
    }
  }
  FOR_TERMS_BACKWARDS (id, f) {
    const term *t = term_at(f, id);
    int sum = n[id].sum;
    if (sum && t->dtype == AFC_F32 && readers_of(f, t, term_at(f, sum)) >= MIN_PACKED_COLUMNS) {
      if (!p->target->costs.max_blocked_rows && term_bytes(f, t) <= 8 * n[sum].integers &&
          term_reduced_count(f, term_at(f, sum)) > MAX_UNROLLED)
        store_rows(p, id);
      else if (p->target->costs.max_blocked_rows && n[sum].integers >= MIN_BYTES_FOR_A_COPY &&
               term_bytes(f, t) <= n[sum].integers / 8)
        align_rows(p, id);
      continue;
    }
    if (is_packed_sum(p, n, id)) {
      /* The sum over one block of weights, under the sum over the blocks. */
      int64_t count = term_reduced_count(f, t);
      /* A GPU's thread would read that much of every row, and far from its neighbours. */
      int64_t rows = p->target->costs.max_blocked_rows
                         ? term_size(f, term_at(f, t->inputs[0])) / n[id].integers
                         : 1;
      p->states[id].is_unrolled |= count * max64(rows, 1) <= MAX_UNROLLED_PIECES &&
                                   !p->states[id].is_stored &&
                                   count * n[id].outer_count >= MIN_PACKED_DEPTH;
      n[t->inputs[0]].sum = id;
      n[t->inputs[0]].outer_count = count * max64(n[id].outer_count, 1);
    }
    if (p->states[id].is_stored || (t->kind != NODE_OP && !node_kinds[t->kind].is_view))
      continue;
    FOR_TERM_INPUTS (input, f, t) {
      n[input].sum = sum && t->kind == NODE_OP ? sum : n[input].sum;
      n[input].outer_count = max64(n[input].outer_count, n[id].outer_count);
    }
  }
}
