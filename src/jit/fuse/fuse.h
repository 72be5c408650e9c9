/* The parts of the materialize pass, and the ways in which any pass can cut a formula. */
#ifndef AFC_JIT_FUSE_FUSE_H
#define AFC_JIT_FUSE_FUSE_H

#include "core/error.h"
#include "jit/plan/planner.h"

/* materialize.c calls these, in this order. Each has a file that explains it. */
void choose_unrolled_sorts(planner *p);
void choose_unrolled_reductions(planner *p);
void prepare_packed_sums(planner *p);
void choose_updates(planner *p);
void cut_what_is_recomputed(planner *p);
afc_status find_footprints(planner *p);

/* Whether its elements follow each other in row-major order. */
bool term_is_dense(const formula *f, const term *window);

/* The op that joins the values of an update's base to its patch, as in `a[s] += v`, or REPLACE. */
int combining_op(const planner *p, int update);

/* Whether the term would keep its buffer if it were cut, since a later evaluation may read it. */
bool would_keep(const planner *p, int id);

/* Stores it, and makes its node a buffer. */
void keep_term(planner *p, int id);

/* Stores a reduction, or the work on its result that is no larger, and says which term that is. */
int cut_reduction(planner *p, int reduction);

/* Whether a kernel for `reader` would compute the term `id` too. */
bool would_compute(const planner *p, int reader, int id);

/* Puts about half of what one stored term needs into an earlier step. */
afc_status cut_in_half(planner *p, int stored);

/* For a step whose kernel is too large: makes the planner go back and divide it. */
afc_status divide_step(planner *p, const step *s);

/* The first scan that a kernel for `reader` would compute, or NO_TERM. */
int first_scan_under(const planner *p, int reader);

/* For a step whose scans fit no schedule together with its other scans and reductions. */
afc_status divide_scans(planner *p, const step *s);

/* Stores a scan that kernels of different schedules would each compute, and so round differently:
 * `c == max(c)` must hold somewhere. It makes the planner go back. */
void cut_repeated_scans(planner *p);

/* For a step whose code is past MAX_CODE_SIZE: makes the planner go back, if some cut would help.
 */
void shrink_step(planner *p, const step *s);

/* For a kernel that is too large and cannot be divided. */
#define fail_too_large() \
  fail(AFC_ERROR_LIMIT, "one operation's index arithmetic is too large for a kernel")

#endif
