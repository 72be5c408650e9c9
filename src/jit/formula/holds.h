/* Finds the values that an evaluation should store although they were not asked for, because a
 * later one will read them. That is what keeps a loop's cost from growing with its passes. */
#ifndef AFC_JIT_FORMULA_HOLDS_H
#define AFC_JIT_FORMULA_HOLDS_H

#include "jit/formula/capture.h"

enum { HINT_SLOTS = 64 };

/* A loop may read a value first and hold it afterwards. When that shows, the value's place in its
 * formula is remembered, and in the next pass the value in that place is stored at once. */
typedef struct hints {
  struct {
    uint32_t place;
    term_hold hold;
  } at[HINT_SLOTS];
} hints;

/* `hash` is the formula's, before this. With `only_chains`, as when the caller asks for writes and
 * may ask for the same again, a held value counts only once work is piling up under it. */
void mark_holds(capture *c, hints *h, uint64_t hash, bool only_chains);

/* Notes on the nodes that the formula is computing them. */
void mark_passed(const capture *c, uint64_t hash);

#endif
