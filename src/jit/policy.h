/* What afc evaluates or keeps although the caller did not ask for it. The rules depend on the
 * program alone, and learn nothing from earlier evaluations:
 *
 * 1. When a scope ends, the variables that afc_replace replaced in it are evaluated, together.
 * 2. An evaluation keeps what it computes of a held array, and any costly array with a handle that
 *    it has to store.
 * 3. A costly array with a handle is kept when it is computed a second time.
 * 4. Pending work is evaluated when it grows too deep, or pins several times its own size.
 * 5. afc_replace evaluates a value that reads a window. No other rule touches such a value.
 *
 * None applies to what depends on a placeholder, or during a CUDA capture. */
#ifndef AFC_JIT_POLICY_H
#define AFC_JIT_POLICY_H

#include "core/error.h"
#include "graph/handles.h"
#include "jit/formula/describe.h"

struct engine;

typedef struct replaced_variable {
  uint64_t handle;
  uint32_t scope; /* the depth of the one that it was replaced in */
} replaced_variable;

typedef struct policy {
  VECTOR(replaced_variable) replaced; /* some have ended or been evaluated since */
  int64_t tolerated_bytes;            /* that stayed pinned after rule 4 last looked */
  int64_t back_off, skipped;          /* evaluations to leave out after one has failed */
  afc_status failure;                 /* of an unasked evaluation, until it is reported */
  char failure_cause[ERROR_MESSAGE_BYTES];
} policy;

/* Rule 5, and the memory that the next function needs. */
afc_status policy_before_replace(struct engine *e, node *value);

/* Rules 1 and 4. */
void policy_after_replace(struct engine *e, uint64_t handle);
void policy_after_scope(struct engine *e, uint32_t depth);

/* Rule 4, after new data or an evaluation. When the context has run out of its memory, it looks at
 * every array. It says whether it evaluated any. */
bool policy_release_memory(struct engine *e, bool is_out_of_memory);

/* Rules 2 and 3: says in the formula when each term should be kept. Asking for a write keeps only
 * what is held, and what a growing chain has computed before. */
void policy_mark_terms(description *c, bool is_write, bool is_repeated_write);
void policy_note_computed(const description *c);

/* An unasked evaluation that fails for a reason outside the program, such as another process's
 * memory, leaves a later plan different. So the next evaluation reports it, once. */
afc_status policy_report_failure(struct engine *e);

/* Whether so many more bytes can go to values that the caller did not ask for. */
bool policy_has_room(const struct engine *e, int64_t bytes);

#endif
