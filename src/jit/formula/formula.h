/* A piece of the graph as plain data: wiring, shapes, alignment and options, but no addresses and
 * no literal values.
 *
 * It is both the key of the plan cache and all that the compiler gets to see, so the key cannot
 * leave out anything that a plan depends on. */
#ifndef AFC_JIT_FORMULA_FORMULA_H
#define AFC_JIT_FORMULA_FORMULA_H

#include "jit/formula/walk.h"
#include "kernel/program.h"

enum { NO_TERM = -1 };

/* A node. Terms are compared as bytes, so there is no padding. */
typedef struct term {
  uint8_t kind, op, dtype, rank;
  uint8_t alignment;
  bool is_root;
  uint16_t is_dying; /* a buffer that nothing will hold after this evaluation */
  int32_t inputs[MAX_INPUTS];
  uint32_t first_word;
} term;

/* A window that is read, and shares memory with the target of a write. */
typedef struct alias {
  int64_t window, write;
  int64_t distance; /* in bytes, from the window's first element to the target's */
} alias;

typedef struct formula {
  code_options options;
  VECTOR(term) terms;
  VECTOR(int64_t) words;
  VECTOR(alias) aliases;
} formula;

/* Describes the nodes of a walk. The caller then marks the roots. */
afc_status formula_capture(formula *f, const walk *w, code_options options);

uint64_t formula_hash(const formula *f);
bool formula_equal(const formula *a, const formula *b);
afc_status formula_copy(formula *to, const formula *from);
void formula_free(formula *f);

static inline const int64_t *term_shape(const formula *f, const term *t) {
  return f->words.at + t->first_word;
}
static inline const int64_t *term_parameters(const formula *f, const term *t) {
  return term_shape(f, t) + t->rank;
}
static inline bool term_is_leaf(const term *t) { return t->kind < NODE_OP; }

/* A term's number binds its address. A constant may be stored too, so its bits are bound apart. */
static inline int literal_binding(const formula *f, int id) { return (int)f->terms.count + id; }

int64_t term_size(const formula *f, const term *t);
int64_t term_bytes(const formula *f, const term *t);
bool terms_share_shape(const formula *f, const term *a, const term *b);

#define FOR_TERM_INPUTS(input, t)                                                             \
  for (int which = 0, input; which < MAX_INPUTS && ((input) = (t)->inputs[which]) != NO_TERM; \
       which++)

#endif
