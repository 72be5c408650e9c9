#include "api/arrays.h"

#include "core/error.h"

call call_begin(const char *function) {
  error_enter(function);
  return (call){0};
}

call call_in_context(const char *function, const afc_context *public) {
  call c = {0};
  c.status = context_enter(function, public, &c.context);
  return c;
}

bool call_check(call *c, afc_status status) {
  c->status = c->status == AFC_OK ? status : c->status;
  return c->status == AFC_OK;
}

static afc_status find_node(call *c, afc_array a, node **found) {
  if (is_failed_array(a)) {
    c->failure = a;
    return failure_report(a);
  }
  if (tag_of(a.opaque[0]) != TAG_ARRAY)
    return fail(AFC_ERROR_HANDLE, "the handle is zeroed, or is no array");
  context *owner = context_of_word(a.opaque[0]);
  if (!owner)
    return fail(AFC_ERROR_HANDLE, "the array's context is closed");
  const handle_slot *slot = handle_find(&owner->handles, a.opaque[1]);
  if (!slot)
    return fail(AFC_ERROR_HANDLE, "the handle was released or replaced, or its scope has ended");
  if (c->context && c->context != owner)
    return fail(AFC_ERROR_ARGUMENT, "the arrays belong to different contexts; afc_copy moves one");
  c->context = owner;
  *found = slot->node;
  return AFC_OK;
}

operand call_operand(call *c, afc_array a) {
  operand x = array_operand(NULL);
  x.kind = a.opaque[0] == TAG_REAL        ? OPERAND_REAL
           : a.opaque[0] == TAG_INTEGER   ? OPERAND_INTEGER
           : a.opaque[0] == TAG_IMAGINARY ? OPERAND_IMAGINARY
                                          : OPERAND_ARRAY;
  if (x.kind != OPERAND_ARRAY) {
    memcpy(&x.integer, &a.opaque[1], sizeof x.integer);
  } else if (c->status == AFC_OK) {
    c->status = find_node(c, a, &x.array);
  }
  return x;
}

node *call_array(call *c, afc_array a) {
  operand x = call_operand(c, a);
  if (x.kind != OPERAND_ARRAY && c->status == AFC_OK)
    c->status = fail(AFC_ERROR_ARGUMENT, "needs an array, not a literal; afc_full makes one");
  return c->status == AFC_OK ? x.array : NULL;
}

operand call_literal(call *c, afc_array a) {
  operand x = call_operand(c, a);
  if (x.kind == OPERAND_ARRAY && c->status == AFC_OK)
    c->status = fail(AFC_ERROR_ARGUMENT, "the value must be a literal, from afc_float or afc_int");
  return x;
}

node **call_arrays(call *c, size_t count, const afc_array *arrays) {
  if (count == 0 || !arrays) {
    c->status = fail(AFC_ERROR_ARGUMENT, "the list of arrays is %s", count ? "NULL" : "empty");
    return NULL;
  }
  for (size_t i = 0; i < count; i++) {
    node *n = call_array(c, arrays[i]);
    if (!n)
      return NULL;
    c->context->nodes.count = i;
    if (!call_check(c, vector_push(&c->context->nodes, n)))
      return NULL;
  }
  return c->context->nodes.at;
}

bool call_is_ready(call *c) {
  if (c->status == AFC_OK && !c->context)
    c->status = fail(AFC_ERROR_ARGUMENT, "needs at least one array among its literals");
  return c->status == AFC_OK && c->context;
}

afc_array call_result_in(call *c, node *result, uint32_t owner) {
  afc_array handle;
  if (!call_is_ready(c)) {
    if (result)
      node_release(graph_of(c->context), result);
    return is_failed_array(c->failure) ? c->failure : failed_array(c->status);
  }
  c->status = result ? handle_add(&c->context->handles, result, owner, &handle.opaque[1])
                     : graph_of(c->context)->status;
  handle.opaque[0] = c->context->identity | TAG_ARRAY;
  return c->status == AFC_OK ? handle : failed_array(c->status);
}

afc_array call_result(call *c, node *result) {
  return call_result_in(c, result, c->context ? innermost_scope(&c->context->handles) : 0);
}

void call_results(call *c, int count, node *const *results, afc_array *const *handles) {
  int made = 0;
  for (int i = 0; i < count; i++) {
    *handles[i] = call_result(c, results[i]);
    made += c->status == AFC_OK;
  }
  for (int i = 0; i < count && made < count; i++) {
    if (i < made)
      handle_end(&c->context->handles, handle_find(&c->context->handles, handles[i]->opaque[1]));
    *handles[i] = *handles[made];
  }
}

/* ---- Literals, and what an array tells of itself. A literal counts as having no dimensions. ----
 */

afc_array afc_int(int64_t value) { return (afc_array){{TAG_INTEGER, (uint64_t)value}}; }

afc_array afc_float(double value) {
  afc_array literal = {{TAG_REAL}};
  memcpy(&literal.opaque[1], &value, sizeof value);
  return literal;
}

afc_array afc_imaginary(double value) {
  return (afc_array){{TAG_IMAGINARY, afc_float(value).opaque[1]}};
}

afc_status afc_check(afc_array a) {
  call c = call_begin(__func__);
  call_operand(&c, a);
  return c.status;
}

afc_dims afc_shape(afc_array a) {
  call c = call_begin(__func__);
  operand x = call_operand(&c, a);
  afc_dims shape = {.count = c.status != AFC_OK ? -1 : c.context ? x.array->rank : 0};
  for (int axis = 0; axis < shape.count; axis++)
    shape.at[axis] = x.array->words[axis];
  return shape;
}

int64_t afc_size(afc_array a) {
  call c = call_begin(__func__);
  operand x = call_operand(&c, a);
  return c.status != AFC_OK ? -1 : c.context ? x.array->size : 1;
}

afc_dtype afc_dtype_of(afc_array a) {
  call c = call_begin(__func__);
  operand x = call_operand(&c, a);
  return c.status == AFC_OK ? promote_operands(1, &x) : AFC_BOOL;
}

afc_context *afc_context_of(afc_array a) {
  call c = call_begin(__func__);
  call_operand(&c, a);
  return c.context ? c.context->public : NULL;
}
