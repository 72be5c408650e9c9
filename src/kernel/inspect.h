/* Prints and verifies the kernel IR. */
#ifndef AFC_KERNEL_INSPECT_H
#define AFC_KERNEL_INSPECT_H

#include "core/text.h"
#include "kernel/ir.h"

void kernel_print(const kernel *k, text *out);
afc_status kernel_verify(const kernel *k);

#endif
