/* Fits a schedule to a CPU: chooses the blocks and the tasks, and fills that skeleton. */
#ifndef AFC_CPU_GENERATE_GENERATE_H
#define AFC_CPU_GENERATE_GENERATE_H

#include "kernel/device.h"

afc_status cpu_generate(const target *t, const kernel *k, const schedule *s, program *p);

#endif
