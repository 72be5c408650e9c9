/* The entry points of conv.h. */
#include "ops/convolutions.h"

#include "api/entry.h"

afc_array afc_conv(afc_array x, afc_array weights, afc_conv_options options) {
  BEGIN_RECORDING(x);
  node *filters = entry_array(&c, weights);
  RECORDED(node_conv(g, input, filters, &options, false));
}

afc_array afc_conv_transpose(afc_array x, afc_array weights, afc_conv_options options) {
  BEGIN_RECORDING(x);
  node *filters = entry_array(&c, weights);
  RECORDED(node_conv(g, input, filters, &options, true));
}
