#include "language/machine.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/integers.h"
#include "graph/views.h"
#include "language/arguments.h"
#include "language/mistakes.h"
#include "language/subscripts.h"

/* Tuples are made of others only up to this length, so that a short text cannot fill the memory. */
enum { MAX_MADE_TUPLE = 64 };

#define refused_item(...) array_item(refused(__VA_ARGS__))

static item refuse_kind(const char *wanted, item x) {
  item_text found = item_describe(x);
  return refused_item(AFC_ERROR_ARGUMENT, "%s, not %s", wanted, found.chars);
}

/* ---- Tuples ---- */

static item tuple_of(machine *m, const item *items, size_t count) {
  item tuple = {ITEM_TUPLE, .first = m->members.count, count};
  return vector_append(&m->members, items, count) == AFC_OK
             ? tuple
             : refused_item(AFC_ERROR_MEMORY, "out of host memory");
}

static item refuse_length(void) {
  return refused_item(AFC_ERROR_LIMIT, "a tuple that is joined or sliced has at most %d members",
                      MAX_MADE_TUPLE);
}

static item joined(machine *m, item a, item b) {
  item both[MAX_MADE_TUPLE];
  if (a.count + b.count > MAX_MADE_TUPLE)
    return refuse_length();
  for (size_t i = 0; i < a.count + b.count; i++)
    both[i] = m->members.at[i < a.count ? a.first + i : b.first + i - a.count];
  return tuple_of(m, both, a.count + b.count);
}

static item part_of_tuple(machine *m, item tuple, item index) {
  int64_t position, count = (int64_t)tuple.count;
  if (item_is_integer(index, &position))
    return position >= -count && position < count
               ? members_of(m, tuple)[floor_mod(position, count)]
               : refused_item(AFC_ERROR_ARGUMENT,
                              "index %" PRId64 " is out of range for a tuple of %" PRId64, position,
                              count);
  afc_range r;
  const item *bounds = index.kind == ITEM_SLICE ? members_of(m, index) : NULL;
  if (!bounds || !item_is_bound(bounds[0], &r.start) || !item_is_bound(bounds[1], &r.stop) ||
      !item_is_bound(bounds[2], &r.step) || r.step == 0)
    return refused_item(
        AFC_ERROR_ARGUMENT,
        "the subscript of a tuple must be an integer, or a slice of them whose step is not 0");
  view v = {.shape = AFC_DIMS(count)};
  view_slice(&v, 1, &r);
  item chosen[MAX_MADE_TUPLE];
  if (v.shape.at[0] > MAX_MADE_TUPLE)
    return refuse_length();
  for (int64_t i = 0; i < v.shape.at[0]; i++)
    chosen[i] = members_of(m, tuple)[v.maps[0].offset + i * v.maps[0].step];
  return tuple_of(m, chosen, (size_t)v.shape.at[0]);
}

/* ---- Instructions ---- */

static item attribute_of(machine *m, afc_array a, attribute which) {
  afc_dims shape = afc_shape(a);
  item extents[AFC_MAX_DIMS];
  for (int axis = 0; axis < shape.count; axis++) {
    extents[axis] = array_item(afc_int(shape.at[axis]));
    shape.at[axis] = shape.count - 1 - axis;
  }
  switch (which) {
  case ATTRIBUTE_T: return array_item(shape.count > 1 ? afc_permute_dims(a, shape) : a);
  case ATTRIBUTE_MT: return array_item(afc_matrix_transpose(a));
  case ATTRIBUTE_SHAPE: return tuple_of(m, extents, (size_t)shape.count);
  default: return array_item(which == ATTRIBUTE_REAL ? afc_real(a) : afc_imag(a));
  }
}

static item call(machine *m, const instruction *step, const item *x) {
  if (step->function->of_two == afc_add && x[0].kind == ITEM_TUPLE && x[1].kind == ITEM_TUPLE)
    return joined(m, x[step->order[0]], x[step->order[1]]);
  return array_item(call_function(m, step->function, x, step->order));
}

/* An array keeps its dtype and its shape, as in NumPy. A single number need not. */
static item augmented(machine *m, const instruction *step, const item *x) {
  item result = call(m, step, x);
  bool is_in_place = x[0].kind == ITEM_ARRAY && afc_shape(x[0].array).count > 0;
  return is_in_place ? array_item(conformed(x[0].array, result.array)) : result;
}

/* What an instruction makes of the items that it takes from the stack. */
static item perform(machine *m, const instruction *step, const item *x) {
  switch (step->action) {
  case DO_CALL: return call(m, step, x);
  case DO_AUGMENT: return augmented(m, step, x);
  case DO_ATTRIBUTE:
    return x->kind == ITEM_ARRAY ? attribute_of(m, x->array, step->number)
                                 : refuse_kind("only an array has attributes", *x);
  case DO_SUBSCRIPT:
    if (x->kind == ITEM_TUPLE)
      return part_of_tuple(m, x[0], x[1]);
    return x->kind == ITEM_ARRAY ? array_item(subscript_read(m, x[0].array, x[1]))
                                 : refuse_kind("only an array or a tuple has subscripts", *x);
  case DO_UPDATE:
    if (x[0].kind != ITEM_ARRAY || x[2].kind != ITEM_ARRAY)
      return refuse_kind("an update needs an array on each side",
                         x[x[0].kind == ITEM_ARRAY ? 2 : 0]);
    return array_item(subscript_write(m, x[0].array, x[1], step->function, x[2].array));
  default: {
    item made = tuple_of(m, x, (size_t)step->number);
    made.kind = made.kind == ITEM_TUPLE && step->action == DO_SLICE ? ITEM_SLICE : made.kind;
    return made;
  }
  }
}

static afc_status report(const script *s, int at, afc_array failed) {
  afc_status status = failure_report(failed);
  error_enter("afc_expr");
  if (strncmp(afc_last_error(), "afc_expr:", strlen("afc_expr:")) != 0)
    error_format("%s", afc_last_error());
  mistake_point_at(s->text, at);
  return status;
}

afc_status machine_run(machine *m, const script *s, const afc_array *arrays, afc_array *result) {
  m->members.count = 0;
  m->has_read_mask = false;
  TRY(vector_reserve(&m->stack, (size_t)s->variable_count + s->code.count));
  item *variables = m->stack.at, *top = variables + s->variable_count;
  for (size_t i = 0; i < s->array_count; i++)
    variables[i] = array_item(arrays[i]);
  const instruction *step = s->code.at;
  for (; step < s->code.at + s->code.count; step++) {
    if (step->action == DO_STORE) {
      variables[step->number] = *--top;
    } else if (step->action <= DO_LOAD) {
      *top++ = step->action == DO_LOAD ? variables[step->number] : step->constant;
    } else {
      top -= step->action == DO_ATTRIBUTE ? 1 : step->number;
      *top = perform(m, step, top);
      if (top->kind == ITEM_ARRAY && is_failed_array(top->array))
        return report(s, step->at, top->array);
      top++;
    }
  }
  if (top[-1].kind != ITEM_ARRAY)
    return report(s, step[-1].at,
                  refuse_kind("the result must be an array or a number", top[-1]).array);
  *result = top[-1].array;
  return AFC_OK;
}

void machine_free(machine *m) {
  free(m->stack.at);
  free(m->members.at);
  free(m->list.at);
}
