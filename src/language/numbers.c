/* Arithmetic on numbers that a compiled function gets at each call.
 *
 * afc_expr computes "0.5 * dt" at once, and gets a literal. afc_compile_expr has only a placeholder
 * for dt, whose handle is tagged as standing for a literal or a scalar. To learn what a call on
 * such numbers gives, this first makes it with 1 in their place. It then records the real call, and
 * tags its result likewise. */
#include "language/machine.h"

afc_array placeholder_for(afc_array a, afc_array model) {
  return !holds_number(model) || tag_of(a.opaque[0]) != TAG_ARRAY
             ? a
             : with_tag(a, number_of(model).is_literal ? TAG_LITERAL_PLACEHOLDER
                                                       : TAG_SCALAR_PLACEHOLDER);
}

static afc_array one_like(afc_array placeholder) {
  number one = number_cast((number){AFC_I64, .integer = 1}, afc_dtype_of(placeholder));
  one.is_literal = tag_of(placeholder.opaque[0]) == TAG_LITERAL_PLACEHOLDER;
  afc_array handle = afc_int(1);
  number_handle(one, &handle);
  return handle;
}

/* An operand of a call that gives a literal of this dtype, as Python would compute with it. */
static afc_array python_operand(const function *f, afc_array a, afc_dtype result) {
  afc_array plain = with_tag(a, TAG_ARRAY);
  if (afc_dtype_of(a) == AFC_BOOL) /* True + True is 2 */
    return placeholder_for(afc_astype(plain, AFC_I64), afc_int(1));
  if (f->of_two == afc_pow && result == AFC_F64) /* 2 ** -1 is a half */
    return placeholder_for(afc_astype(plain, AFC_F64), afc_float(1));
  return f->of_one ? plain : a; /* afc_real and its like take no weak operand */
}

afc_array call_with_placeholders(machine *m, const function *f, const item *items,
                                 const uint8_t *order) {
  item own[MAX_PARAMETERS];
  int count = 0, placeholders = 0;
  for (int i = 0; i < parameter_count(f); i++)
    count += order[i] != NOT_GIVEN;
  for (int i = 0; i < count; i++) {
    own[i] = items[i];
    if (is_sequence(own[i]) || (own[i].kind == ITEM_ARRAY && !stands_for_number(own[i].array)))
      return call_directly(m, f, items, order);
    if (own[i].kind == ITEM_ARRAY && is_number_placeholder(own[i].array)) {
      own[i].array = one_like(own[i].array);
      placeholders++;
    }
  }
  afc_array model = call_directly(m, f, own, order);
  if (!placeholders || is_failed_array(model))
    return model;
  bool is_literal = holds_number(model) && number_of(model).is_literal;
  for (int i = 0; i < count; i++) {
    own[i] = items[i];
    if (is_literal && own[i].kind == ITEM_ARRAY && is_number_placeholder(own[i].array))
      own[i].array = python_operand(f, own[i].array, number_of(model).dtype);
  }
  return placeholder_for(call_directly(m, f, own, order), model);
}
