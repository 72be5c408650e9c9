/* Turns the arguments of an entry point into nodes, and its result into a handle. */
#ifndef AFC_API_ARRAYS_H
#define AFC_API_ARRAYS_H

#include "api/context.h"
#include "api/failure.h"
#include "core/float_mode.h"
#include "graph/promote.h"

/* One call of an entry point. After its first failure the rest of it does nothing. */
typedef struct call {
  context *context; /* of the arrays so far */
  afc_status status;
  afc_array failure;  /* the argument that had failed already, if that is the cause */
  int position;       /* of the last array or number that was read, from 1 */
  bool lacks_scalars; /* one came before any array, and so has no node */
} call;

call call_begin(const char *function);
call call_in_context(const char *function, const afc_context *public);

/* These declare the call `c`, for an entry point that may compute with floats, or call a library
 * that does. */
#define BEGIN_CALL(function) \
  USE_DEFAULT_FLOAT_MODE();  \
  call c = call_begin(function)
#define BEGIN_CALL_IN(public) \
  USE_DEFAULT_FLOAT_MODE();   \
  call c = call_in_context(__func__, public)

/* Records a status, and says whether the call is still sound. */
bool call_check(call *c, afc_status status);

/* An array or a number; several of those; only an array or a scalar; only a number; several arrays,
 * into context->nodes. */
operand call_operand(call *c, afc_array a);
void call_operands(call *c, size_t count, const afc_array *arrays, operand *operands);
node *call_array(call *c, afc_array a);
operand call_literal(call *c, afc_array a);
node **call_arrays(call *c, size_t count, const afc_array *arrays);

/* Checks the pointer, and takes the context of the first array in the list. */
bool call_check_list(call *c, size_t count, const afc_array *arrays);

/* Whether the call is sound and has met an array. */
bool call_is_ready(call *c);

/* Ends a call that gives no array, with its own failure or else `status`. */
afc_status call_end(call *c, afc_status status);

/* The call's failure, or else a new handle that takes over `result`, which a builder gave. */
afc_array call_result(call *c, node *result);
afc_array call_result_in(call *c, node *result, uint32_t owner);

/* The same for several results. If one fails, all do. */
void call_results(call *c, int count, node *const *results, afc_array *const *handles);

/* The body of an entry point that records `build`, in which `g` is the graph and `input` is a new
 * reference to the array. Further arguments can be read first through the call `c`. */
#define BEGIN_RECORDING(array) \
  BEGIN_CALL(__func__);        \
  node *input = call_array(&c, array)

#define RECORDED(build)           \
  if (!call_is_ready(&c))         \
    return call_result(&c, NULL); \
  graph *g = graph_of(c.context); \
  node_retain(input);             \
  return call_result(&c, build)

#define RECORD(array, build) \
  BEGIN_RECORDING(array);    \
  RECORDED(build)

#endif
