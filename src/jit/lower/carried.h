/* Lowers a loop into one kernel, in which each lane carries its own part of the state through all
 * the steps. The steps are the kernel's reduced axis. */
#ifndef AFC_JIT_LOWER_CARRIED_H
#define AFC_JIT_LOWER_CARRIED_H

#include "jit/plan/planner.h"

typedef enum state_kind { STATE_CARRIED, STATE_TEST, STATE_STACK } state_kind;

/* An array of the state, as the terms that it is before and after a step. After a step, a stack is
 * a scatter of that step's row. */
typedef struct state_terms {
  state_kind kind;
  int before, after;
} state_terms;

/* A constant is a number in the code, or else the literal of a term with the same bits. */
typedef struct constant_form {
  bool is_in_code;
  int number_or_term;
} constant_form;

typedef struct loop_terms {
  VECTOR(state_terms) state;       /* the carried arrays come first */
  VECTOR(constant_form) constants; /* for each term */
  int counter;                     /* the term that numbers the rows, or NO_TERM */
  int64_t steps;                   /* a guess, if there is no counter */
  bool is_reversed;
} loop_terms;

/* Adds the kernel's step to the plan, with its donors. Adds none if the elements of the state do
 * not divide into lanes that keep to themselves, or if the kernel would be too large. */
afc_status lower_loop(planner *p, const loop_terms *loop);

#endif
