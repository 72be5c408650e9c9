/* Changes a kernel's loop axes, by writing it again with new counters in place of the old. */
#ifndef AFC_KERNEL_AXES_H
#define AFC_KERNEL_AXES_H

#include "kernel/access.h"

/* A kernel, and room for its next forms. */
typedef struct rewriter {
  const kernel *kernel;
  bool overflowed;      /* a form was too large; `kernel` is the one before it */
  const kernel *pinned; /* a form that no rewrite overwrites, so that one can go back to it */
  kernel *next;
  int rewritten[MAX_VALUES];
  kernel_builder builders[3];
} rewriter;

static inline void rewriter_begin(rewriter *w, const kernel *k) {
  w->kernel = k;
  w->overflowed = false;
  w->pinned = k;
}

/* Adds a value to the next kernel, with these indices for the loop counters. Its inputs are there
 * already, where `rewritten` says. */
int axes_rewrite_value(rewriter *w, const value *old, const int *counters);

/* Makes two axes of one, whose extent the length of a row divides. */
void axes_split_into_rows(rewriter *w, int axis, int64_t length);

/* Splits axes where that removes a division: i % n is the inner of two axes if n divides the
 * extent, which turns a tile into a broadcast. */
void axes_split(rewriter *w, axis_set candidates);

/* Puts the axes in this order, and merges neighbours that every index steps through as one. Each
 * merge saves a division per thread, and a dense elementwise kernel ends with a single axis. */
void axes_arrange(rewriter *w, const space *order);

/* Makes one point of the loops compute several points of an axis: neighbours, or points spread
 * evenly along it. Where neighbours do not divide an output axis, the last ones overlap those
 * before them. A reduced axis must be divided, and have only sums, which get partial sums as their
 * elements. If the kernel would be too large, this leaves it as it was and gives false. */
typedef enum unrolling { UNROLL_NEIGHBOURS, UNROLL_SPREAD } unrolling;
bool axes_unroll(rewriter *w, int axis, int64_t copies, unrolling how);

/* The attribute of their additions, and of the multiply-adds below, which need not be fused. */
enum { IS_PARTIAL_SUM = 1, MAX_PARTIAL_SUMS = 512 };

/* The first term has NO_VALUE for its sum. */
int add_partial_sum(kernel *k, int sum, int term);

/* Gives the number of terms in a sum's element, and lists the first `most` of them in order. */
int list_partial_sums(const kernel *k, int element, int *terms, int most);

/* Adds up those partial sums again, in so many chains of multiply-adds. */
void chain_partial_sums(rewriter *w, int count);

/* Keeps the axes. `rule` adds a value's new form to `next`, or gives NO_VALUE to have it copied. */
typedef int rewrite_rule(rewriter *w, const value *old, const void *settings);
void rewrite_values(rewriter *w, rewrite_rule *rule, const void *settings);

/* Leaves only the points in the box. An axis with a single one goes. */
void axes_narrow(rewriter *w, const box *b);

/* Moves each array's address to its first access, so that kernels which differ only in where they
 * start become the same. The arrays in use are written to `arrays`, which the kernel then has. */
void axes_rebase(rewriter *w, kernel_array *arrays);

#endif
