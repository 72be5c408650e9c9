/* The entry point of attention. */
#include "graph/attention.h"
#include "api/entry.h"

static bool is_given(afc_array a) { return a.opaque[0] || a.opaque[1]; }

afc_array afc_attention(afc_array q, afc_array k, afc_array v, afc_attention_options options) {
  BEGIN_ENTRY(__func__);
  attention_request r = {
      .settings = {options.scale, options.causal, is_given(options.mask), is_given(options.keys)}};
  r.q = entry_array(&c, q);
  r.k = entry_array(&c, k);
  r.v = entry_array(&c, v);
  if (r.settings.has_mask)
    r.mask = entry_array(&c, options.mask);
  if (r.settings.has_count)
    r.count = entry_operand(&c, options.keys);
  return entry_result(&c, entry_is_ready(&c) ? node_attention(graph_of(c.context), r) : NULL);
}
