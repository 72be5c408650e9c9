/* Operations on numbers alone, which need no context and are done at once. Literals and bools give
 * a literal, as in Python. With a scalar among them, they follow the rules for arrays. */
#ifndef AFC_API_FOLDING_H
#define AFC_API_FOLDING_H

#include "core/ops.h"

/* Each gives a number's handle, or a failed array. */
afc_array fold_op(op op, int count, const afc_array *numbers);
afc_array fold_where(const afc_array numbers[3]);
afc_array fold_clip(const afc_array numbers[3]);
afc_array fold_cast(afc_array a, afc_dtype dtype);
afc_array fold_complex(const afc_array parts[2]);
afc_array fold_real(afc_array a);
afc_array fold_imag(afc_array a);
afc_array fold_conj(afc_array a);
afc_array fold_angle(afc_array a);

#endif
