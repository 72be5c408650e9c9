/* Functions and loops: an expression that is recorded once and run many times, with no recording,
 * planning or compiling in between. */
#ifndef AFC_FUNCTION_H
#define AFC_FUNCTION_H

#include <afc/array.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Stands for an argument. Every operation takes it, except those whose result's size depends on the
 * data and those that move data out of the context. Evaluating an array that depends on one is
 * AFC_ERROR_ARGUMENT. */
afc_array afc_placeholder(afc_context *context, afc_dtype dtype, afc_dims shape);

/* A checked handle, as an array is. It belongs to the context, not to a scope. */
typedef struct afc_function {
  uint64_t opaque[2];
} afc_function;

/* The function from those placeholders to those results:
 *
 *   afc_array x = afc_placeholder(context, AFC_F32, AFC_DIMS(8, 784));
 *   afc_function f = afc_compile(AFC_ARRAYS(x), AFC_ARRAYS(predict(&model, x)));
 *
 * Other arrays that the results read are its constants. It keeps them, and computes pending ones
 * now unless they are cheaper to fuse. Windows are read at each call. It is planned and compiled at
 * its first call, and again only for other options, windows of other strides, other kinds of loop
 * or other sliced expressions. A kernel that takes several steps of a stencil at once, up to 12, is
 * compiled for the first loop that has so many.
 *
 * A random array is a constant too. For new numbers in each call, make one with a row for each
 * call, and take a row by an argument: it is never stored. In a loop, pass it as a sliced argument.
 */
afc_function afc_compile(size_t count, const afc_array *placeholders, size_t result_count,
                         const afc_array *results);

/* The status of a function whose making may have failed. afc_call and afc_iterate report it too. */
afc_status afc_function_check(afc_function f);

/* Ends the handle. Results that are still pending stay valid. */
afc_status afc_function_release(afc_function f);

/* Gives new handles, in the innermost scope, or failed arrays. Each argument has the shape and the
 * dtype of its placeholder, and a literal serves for one with no axes.
 *
 * The arguments are evaluated now, with no wait. The results are computed together when one is
 * needed, and an argument that nothing holds by then is updated in place: so give the new state to
 * afc_replace before reading any result. A call that reads a window is queued at once. On
 * placeholders, a call becomes part of the outer function. */
afc_status afc_call(afc_function f, size_t result_count, afc_array *results, size_t count,
                    const afc_array *arguments);

/* The body's arguments are the carried ones, then the sliced ones, then those that stay the same.
 * Its results are the carried ones, then either any that are stacked along a new first axis, or
 * the one test of `until`. */
typedef struct afc_loop {
  int64_t steps;
  /* So many results are the next step's arguments. */
  size_t carried;
  /* So many arguments have an extra first axis of `steps` rows, of which each step gets one. Their
   * elementwise work and their views fuse into the loop, and are not stored. */
  size_t sliced;
  /* The last result is bools that broadcast to each carried array, often just one. Where a step
   * gives true, the state keeps what that step gave. The loop ends when all are true, or after
   * `steps`. */
  bool until;
  /* Takes and stacks the rows from last to first. */
  bool reverse;
} afc_loop;

/* Runs the whole loop on the device, with the bits of afc_call in a C loop. It records, as afc_call
 * does, and gives what the body gives, so the test of `until` tells whether it converged:
 *
 *   afc_array last;
 *   afc_iterate(step, (afc_loop){.steps = 1000, .carried = 1}, 1, &last, AFC_ARRAYS(first, f)); */
afc_status afc_iterate(afc_function body, afc_loop loop, size_t result_count, afc_array *results,
                       size_t count, const afc_array *arguments);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
