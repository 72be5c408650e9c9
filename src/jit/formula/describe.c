#include "jit/formula/describe.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"
#include "graph/views.h"
#include "graph/window.h"
#include "kernel/kernel_call.h"

static afc_status describe_node(description *c, const node *n) {
  formula *f = &c->formula;
  bool is_computed = needs_computing(n);
  const call_header *call =
      is_computed && n->kind == NODE_CALL ? call_header_in(node_parameters(n)) : NULL;
  int bound_words = call ? (int)call->setting_words - call_constant_words(call->library) : 0;
  int word_count = n->temporary ? n->rank : n->word_count - bound_words;
  TRY(vector_reserve(&f->words, (size_t)word_count + 1));
  bool is_shared = n->kind == NODE_BUFFER && n->buffer && !buffer_is_private(n->buffer);
  c->notes.at[f->terms.count].outside_references = n->references + is_shared;
  term *t = &f->terms.at[f->terms.count++];
  *t = (term){n->temporary ? NODE_BUFFER : n->kind,
              is_computed ? n->op : 0,
              n->dtype,
              n->rank,
              MAX_ALIGNMENT,
              .escapes = true,
              .reads_window = n->reads_window,
              .is_temporary = n->temporary != NULL,
              .inputs = {NO_TERM, NO_TERM, NO_TERM},
              .first_word = (uint32_t)f->words.count};
  if (n->kind == NODE_WINDOW)
    t->alignment = (uint8_t)shared_power_of_two((intptr_t)n->window.address, MAX_ALIGNMENT);
  memcpy(f->words.at + f->words.count, n->words, (size_t)word_count * sizeof *n->words);
  f->words.count += (size_t)word_count;
  if (call) {
    f->words.at[t->first_word + (&call->number - n->words)] = (int64_t)f->calls.count;
    TRY(vector_push(&f->calls, call->library));
  }
  const node *input;
  for (int i = 0; is_computed && (input = node_input(n, i)); i++) {
    if (i < MAX_INPUTS)
      t->inputs[i] = input->slot;
    else
      f->words.at[t->first_word + n->rank + 1 + i - MAX_INPUTS] = input->slot;
    f->terms.at[input->slot].escapes = --c->notes.at[input->slot].outside_references > 0;
  }
  return AFC_OK;
}

static afc_status describe_aliases(description *c, const node *write) {
  region target = window_region(write->inputs[1]);
  FOR_ITEMS (listed, c->walk.order) {
    const node *n = *listed;
    if (n->kind != NODE_WINDOW)
      continue;
    region read = window_region(n);
    if (n == write->inputs[1] || regions_overlap(&target, &read))
      TRY(vector_push(&c->formula.aliases,
                      (alias){n->slot, write->slot, target.address == read.address}));
  }
  return AFC_OK;
}

afc_status describe_formula(description *c, code_options options, bool has_parameters) {
  formula *f = &c->formula;
  f->options = options;
  f->is_frugal = f->is_linked = f->unrolls_short_sums = false;
  f->terms.count = f->words.count = f->aliases.count = 0;
  f->parameters.count = f->offsets.count = f->calls.count = c->values.count = 0;
  TRY(vector_reserve(&f->terms, c->walk.order.count));
  TRY(vector_reserve(&c->notes, c->walk.order.count));
  bool has_slices = false;
  FOR_ITEMS (listed, c->walk.order) {
    const node *n = *listed;
    TRY(describe_node(c, n));
    has_slices |= n->is_slice || n->counted_axes || is_far_roll(n);
    if (n->kind == NODE_WRITE)
      TRY(describe_aliases(c, n));
  }
  return has_slices && has_parameters ? describe_slices(c) : AFC_OK;
}

void description_free(description *c) {
  free(c->walk.order.at);
  free(c->walk.stack.at);
  formula_free(&c->formula);
  free(c->values.at);
  free(c->notes.at);
}
