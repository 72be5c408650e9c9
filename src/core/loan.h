/* Memory shared with another library. It outlives contexts, and any thread may let go of it. */
#ifndef AFC_CORE_LOAN_H
#define AFC_CORE_LOAN_H

#include <stdatomic.h>

typedef struct loan {
  atomic_long holders;
  void (*dispose)(struct loan *); /* runs when the last holder lets go */
} loan;

static inline loan *loan_hold(loan *l) {
  atomic_fetch_add(&l->holders, 1);
  return l;
}

static inline void loan_let_go(loan *l) {
  if (atomic_fetch_sub(&l->holders, 1) == 1)
    l->dispose(l);
}

#endif
