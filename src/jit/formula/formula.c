#include "jit/formula/formula.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "core/error.h"
#include "core/integers.h"
#include "graph/window.h"

enum { MAX_ALIGNMENT = 16 };

static afc_status capture_node(formula *f, const node *n) {
  bool is_computed = needs_computing(n);
  int word_count = n->temporary ? n->rank : n->word_count;
  TRY(vector_reserve(&f->words, (size_t)word_count + 1));
  term *t = &f->terms.at[f->terms.count++];
  *t = (term){n->temporary ? NODE_BUFFER : n->kind,
              is_computed ? n->op : 0,
              n->dtype,
              n->rank,
              MAX_ALIGNMENT,
              .first_word = (uint32_t)f->words.count};
  if (n->kind == NODE_WINDOW)
    t->alignment = (uint8_t)shared_power_of_two((intptr_t)n->window.address, MAX_ALIGNMENT);
  for (int i = 0; i < MAX_INPUTS; i++)
    t->inputs[i] = is_computed && n->inputs[i] ? n->inputs[i]->slot : NO_TERM;
  for (int i = 0; i < word_count; i++)
    f->words.at[f->words.count++] = n->words[i];
  return AFC_OK;
}

static afc_status capture_aliases(formula *f, const walk *w, const node *write) {
  region target = window_region(write->inputs[1]);
  for (size_t i = 0; i < w->order.count; i++) {
    const node *n = w->order.at[i];
    if (n->kind != NODE_WINDOW)
      continue;
    region read = window_region(n);
    if (n == write->inputs[1] || regions_overlap(&target, &read))
      TRY(vector_push(&f->aliases,
                      (alias){n->slot, write->slot, (int64_t)(target.address - read.address)}));
  }
  return AFC_OK;
}

afc_status formula_capture(formula *f, const walk *w, code_options options) {
  f->options = options;
  f->terms.count = f->words.count = f->aliases.count = 0;
  TRY(vector_reserve(&f->terms, w->order.count));
  for (size_t i = 0; i < w->order.count; i++) {
    TRY(capture_node(f, w->order.at[i]));
    if (w->order.at[i]->kind == NODE_WRITE)
      TRY(capture_aliases(f, w, w->order.at[i]));
  }
  return AFC_OK;
}

#define BYTES_OF(vector) ((vector).count * sizeof *(vector).at)
#define SAME_ITEMS(a, b) \
  ((a).count == (b).count && ((a).count == 0 || memcmp((a).at, (b).at, BYTES_OF(a)) == 0))

uint64_t formula_hash(const formula *f) {
  return XXH3_64bits(f->terms.at, BYTES_OF(f->terms)) +
         XXH3_64bits(f->words.at, BYTES_OF(f->words));
}

bool formula_equal(const formula *a, const formula *b) {
  return memcmp(&a->options, &b->options, sizeof a->options) == 0 &&
         SAME_ITEMS(a->terms, b->terms) && SAME_ITEMS(a->words, b->words) &&
         SAME_ITEMS(a->aliases, b->aliases);
}

afc_status formula_copy(formula *to, const formula *from) {
  *to = (formula){.options = from->options};
  TRY(vector_append(&to->terms, from->terms.at, from->terms.count));
  TRY(vector_append(&to->words, from->words.at, from->words.count));
  return vector_append(&to->aliases, from->aliases.at, from->aliases.count);
}

void formula_free(formula *f) {
  free(f->terms.at);
  free(f->words.at);
  free(f->aliases.at);
}

int64_t term_size(const formula *f, const term *t) {
  int64_t size = 1;
  for (int axis = 0; axis < t->rank; axis++)
    size *= term_shape(f, t)[axis];
  return size;
}

int64_t term_bytes(const formula *f, const term *t) {
  return term_size(f, t) * dtype_bytes(t->dtype);
}

bool terms_share_shape(const formula *f, const term *a, const term *b) {
  return a->rank == b->rank &&
         memcmp(term_shape(f, a), term_shape(f, b), a->rank * sizeof(int64_t)) == 0;
}
