/* Makes the array that a list stands for, as numpy.array does. A list of numbers is copied from the
 * host, and one that holds arrays is a stack. */
#include "language/machine.h"

#include <stdlib.h>

#include "api/folding.h"
#include "graph/promote.h"

/* Lists that name other lists multiply, so a short text could otherwise fill the memory. */
enum { MAX_LISTED = 1 << 16 };

typedef struct listing {
  const machine *machine;
  afc_dtype dtype; /* that the members promote to; a literal counts as i64, f64 or c128 */
  afc_dims shape;  /* of the nested lists */
  size_t members;  /* that have none of their own */
  bool has_arrays, is_ragged;
  char *next; /* where the next number goes */
} listing;

/* The first list at each depth decides its extent, and the first member that is no list the rank.
 */
static afc_status survey(listing *l, item x, int axis, bool is_first) {
  if (is_sequence(x) && x.count ? axis == AFC_MAX_DIMS : ++l->members > MAX_LISTED)
    return fail(AFC_ERROR_LIMIT, "a list has at most %d axes and %d numbers; pass an array in",
                AFC_MAX_DIMS, MAX_LISTED);
  if (x.kind == ITEM_ARRAY) {
    l->dtype = promote_pair(l->dtype, afc_dtype_of(x.array));
    l->has_arrays |= !holds_number(x.array);
    l->is_ragged |= axis != l->shape.count;
    error_enter("afc_expr"); /* afc_dtype_of has named itself */
    return AFC_OK;
  }
  if (!is_sequence(x))
    return fail(AFC_ERROR_ARGUMENT,
                "a list that is used as an array holds numbers or arrays, not %s",
                item_describe(x).chars);
  if (is_first && axis < AFC_MAX_DIMS)
    l->shape.at[l->shape.count++] = x.count;
  l->is_ragged |= axis >= l->shape.count || l->shape.at[axis] != x.count;
  for (size_t i = 0; i < x.count; i++)
    TRY(survey(l, members_of(l->machine, x)[i], axis + 1, is_first && i == 0));
  return AFC_OK;
}

/* Gives a failed array if a number does not fit the dtype, and otherwise any number. */
static afc_array write_numbers(listing *l, item x) {
  if (is_sequence(x)) {
    afc_array outcome = afc_int(0);
    for (size_t i = 0; i < x.count && !is_failed_array(outcome); i++)
      outcome = write_numbers(l, members_of(l->machine, x)[i]);
    return outcome;
  }
  afc_array cast = is_complex(l->dtype) ? x.array : fold_cast(x.array, l->dtype);
  if (is_failed_array(cast))
    return cast;
  number n = number_cast(number_of(cast), l->dtype);
  afc_dtype part = part_dtype(l->dtype);
  uint64_t bits[] = {number_bits(n), is_complex(l->dtype) ? bits_from_double(part, n.imag) : 0};
  for (int i = 0; i <= is_complex(l->dtype); i++, l->next += dtype_bytes(part))
    memcpy(l->next, &bits[i], (size_t)dtype_bytes(part));
  return cast;
}

static afc_array copied(listing *l, item list) {
  error_enter("afc_expr");
  if (l->is_ragged)
    return refused(AFC_ERROR_SHAPE, "the rows of a nested list must all have the same length");
  char *data = l->next = malloc(l->members * (size_t)dtype_bytes(l->dtype));
  if (!data)
    return refused(AFC_ERROR_MEMORY, "out of host memory");
  afc_array a = write_numbers(l, list);
  a = is_failed_array(a) ? a : afc_from_host(l->machine->context, data, l->dtype, l->shape);
  free(data);
  return a;
}

static afc_array stacked(const listing *l, item list) {
  const machine *m = l->machine;
  afc_array *rows = malloc(list.count * sizeof *rows);
  if (!rows)
    return refused(AFC_ERROR_MEMORY, "out of host memory");
  for (size_t i = 0; i < list.count; i++) {
    item row = members_of(m, list)[i];
    rows[i] = is_sequence(row) ? list_as_array(m, row, &l->dtype)
                               : array_from_item(m->context, row.array, l->dtype);
  }
  afc_array a = afc_stack(list.count, rows, 0);
  free(rows);
  return a;
}

afc_array list_as_array(const machine *m, item list, const afc_dtype *dtype) {
  if (!m->context)
    return check_context(m->context);
  listing l = {m, .dtype = AFC_BOOL};
  error_enter("afc_expr");
  afc_status status = survey(&l, list, 0, true);
  if (status != AFC_OK)
    return failed_array(status);
  bool is_empty = !l.has_arrays && l.shape.at[l.shape.count - 1] == 0;
  l.dtype = dtype ? *dtype : is_empty ? AFC_F64 : l.dtype;
  return l.has_arrays ? stacked(&l, list) : copied(&l, list);
}
