/* The threads that run a CPU kernel's tasks. The calling thread is one of them. */
#ifndef AFC_CPU_RUNTIME_WORKERS_H
#define AFC_CPU_RUNTIME_WORKERS_H

#include "cpu/generate/costs.h"

typedef void task_function(const uint64_t *arguments, int64_t task, char *scratch);
typedef struct workers workers;

/* Makes or replaces *w as needed. Threads start only when there are tasks to share. */
afc_status workers_run(workers **w, int threads, task_function *function, const uint64_t *arguments,
                       int64_t tasks, int64_t scratch_bytes);
void workers_stop(workers *w);

#endif
