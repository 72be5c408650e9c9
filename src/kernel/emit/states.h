/* The states of a kernel's reductions: how large they are, and their definitions in the source. */
#ifndef AFC_KERNEL_EMIT_STATES_H
#define AFC_KERNEL_EMIT_STATES_H

#include "kernel/emit/source.h"

/* How a schedule adds floats. */
typedef enum summation {
  SUM_BRIEFLY, /* a state takes a few dozen elements at most */
  SUM_WIDELY,  /* f32 adds in f64, and f64 carries into a total */
  SUM_CARRIED, /* both carry into a total, since arithmetic is the limit */
} summation;

/* A short depth needs no carrying. */
static inline summation contraction_summation(const kernel *k) {
  return kernel_points(k, k->reduced) <= 64 ? SUM_BRIEFLY : SUM_CARRIED;
}

/* For a loop along rows or columns. Widening is free only while it waits for memory. */
summation loop_summation(const kernel *k);

typedef struct state_sizes {
  int all_bytes;    /* of one state of each reduction, in a struct */
  int widest_bytes; /* of any one state */
  bool carries;     /* some state has a total beside it */
} state_sizes;

state_sizes measure_states(const kernel *k, const schedule *s, summation how);

/* Defines r<id>_state and its functions for each reduction. */
void define_states(source *s, summation how);

#endif
