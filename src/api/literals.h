/* Values that live in the handle itself and need no context: literals, the scalars that afc_astype
 * makes of them, and failed arrays. */
#ifndef AFC_API_LITERALS_H
#define AFC_API_LITERALS_H

#include "api/context.h"

/* A literal has the dtype i64, f64 or c128 until it meets an array. */
typedef struct number {
  afc_dtype dtype;
  bool is_literal;
  __int128 integer; /* of bool and the integer types */
  double real, imag;
} number;

bool holds_number(afc_array a);
number number_of(afc_array a);
afc_status number_handle(number x, afc_array *a);

/* Whether it stands for a number that a function gets at each call: see language/numbers.c. */
static inline bool is_number_placeholder(afc_array a) {
  return tag_of(a.opaque[0]) == TAG_LITERAL_PLACEHOLDER ||
         tag_of(a.opaque[0]) == TAG_SCALAR_PLACEHOLDER;
}

static inline bool stands_for_number(afc_array a) {
  return is_number_placeholder(a) || holds_number(a);
}

static inline afc_array with_tag(afc_array a, int tag) {
  a.opaque[0] += (uint64_t)(tag - tag_of(a.opaque[0]));
  return a;
}

/* As afc_astype. The caller has checked that no imaginary part is lost. */
number number_cast(number x, afc_dtype dtype);

/* To and from the bits of a number that is not complex, as in core/dtype.h. */
uint64_t number_bits(number x);
number number_from_bits(afc_dtype dtype, uint64_t bits);

node *number_node(graph *g, number x);

/* Applies an op to operands of the dtype that it computes in. The result is not yet rounded or
 * wrapped, so the caller can tell that an integer is too large for any dtype. */
number number_apply(op op, const number operands[3]);

/* A failed array with this status and the thread's last error as its message. */
afc_array failed_array(afc_status status);

bool is_failed_array(afc_array a);

/* The status of a failed array. Its message becomes the thread's last error. */
afc_status failure_report(afc_array failed);

#endif
