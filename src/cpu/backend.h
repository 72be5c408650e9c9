/* The CPU back end. */
#ifndef AFC_CPU_BACKEND_H
#define AFC_CPU_BACKEND_H

#include "kernel/device.h"

/* `compiler` is the name or path of a C compiler. */
afc_status cpu_open(const char *compiler, device **opened);

#endif
