#include "graph/calls.h"

#include "graph/elementwise.h"

node *node_call(graph *g, const library_call *call, afc_dtype dtype, const afc_dims *shape,
                node_inputs inputs, int setting_count, const int64_t *settings) {
  int64_t words[1 + MAX_CALL_SETTINGS] = {(intptr_t)call};
  for (int i = 0; i < setting_count; i++)
    words[1 + i] = settings[i];
  for (int i = 0; i < inputs.count; i++)
    if (inputs.at[i] && inputs.at[i]->kind == NODE_WINDOW) {
      afc_dims dense = node_shape(inputs.at[i]);
      inputs.at[i] = node_copy(g, inputs.at[i], inputs.at[i]->dtype, &dense);
    }
  return node_new(g, NODE_CALL, 0, dtype, shape, inputs, words,
                  (size_t)(1 + setting_count) * sizeof *words);
}
