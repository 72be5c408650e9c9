/* Adds element values to a kernel, building from primitives what no device has as one. */
#ifndef AFC_KERNEL_COMPOSE_H
#define AFC_KERNEL_COMPOSE_H

#include "kernel/ir.h"

/* Reductions of at most this many elements become ordinary ops. So do longer ones over the pieces
 * of a join or the places of a window, where the planner finds that this pays. */
enum { MAX_UNROLLED = 4, MAX_UNROLLED_PIECES = 64 };

int compose_op(kernel *k, op op, int a, int b, int c);
int compose_check(kernel *k, int binding, int low, int end, int element);
int compose_map(kernel *k, const map_code *code, afc_dtype dtype, int count, const int *elements);

/* An f32 or an f64 that is part of the code, and an element that each launch binds. */
int compose_number(kernel *k, afc_dtype dtype, double constant);
int compose_literal(kernel *k, afc_dtype dtype, int binding);

/* A small whole number of any real dtype, which is part of the code. */
int compose_whole_number(kernel *k, afc_dtype dtype, int constant);

int compose_cast(kernel *k, int element, afc_dtype dtype);

/* Between a float and the unsigned integer with the same bits, either way. */
int compose_bits(kernel *k, int element, afc_dtype dtype);

int compose_position(kernel *k, int index, afc_dtype dtype);

/* `array` is a place among the kernel's arrays. `skip` is an index that is not 0 wherever the
 * element goes unused. */
int compose_load(kernel *k, int array, afc_dtype dtype, int index, int skip);

/* `combine` is the op that joins the element to what `old_array` holds at the index, or REPLACE. */
enum { REPLACE = OP_COUNT };
void compose_store(kernel *k, int array, int index, int element, int combine, int old_array);

/* Nothing is stored where the index is negative. */
void compose_scatter(kernel *k, int array, int index, int element, scatter how);

/* A scan or a sort. Only a recurrence has a second operand. */
int compose_rowwise(kernel *k, value_kind kind, int op, afc_dtype dtype, int first, int second);

/* `origin` lets the caller find where a reduction came from. With `two_passes`, the element can be
 * visited twice at no cost. */
int compose_reduction(kernel *k, reduction reduction, int element, int position, int origin,
                      bool two_passes);
int compose_unrolled(kernel *k, reduction reduction, int count, const int *elements);
int compose_scaled_product(kernel *k, int count, const int *elements);

/* The element that a sort of these would put at the index `rank`. */
int compose_ranked(kernel *k, int sort, bool has_cheap_extremes, int count, const int *elements,
                   int rank);

#endif
