/* Writes ops on complex numbers as ops on their parts. */
#ifndef AFC_KERNEL_COMPLEX_OPS_H
#define AFC_KERNEL_COMPLEX_OPS_H

#include "kernel/ir.h"

bool has_complex_form(op op);

/* As compose_op and compose_cast. */
int complex_op(kernel *k, op op, int a, int b, int c);
int complex_cast(kernel *k, int element, afc_dtype dtype);

#endif
