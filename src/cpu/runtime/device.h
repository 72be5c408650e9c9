/* The device interface on the CPU, where work is done by the time a launch returns. */
#ifndef AFC_CPU_RUNTIME_DEVICE_H
#define AFC_CPU_RUNTIME_DEVICE_H

#include "core/workers.h"
#include "kernel/device.h"

/* On the device's threads, in IEEE's default mode. Scratch memory is whole cache lines. */
afc_status cpu_run(device *d, task_function *function, const void *arguments, int64_t tasks,
                   int64_t scratch_bytes);

#endif
