/* The threads that run a CPU kernel's tasks. The calling thread is one of them. */
#ifndef AFC_CPU_RUNTIME_WORKERS_H
#define AFC_CPU_RUNTIME_WORKERS_H

#include "kernel/program.h"

enum { LINE_BYTES = 64 }; /* of the cache; buffers and scratch memory are aligned to it */

typedef void task_function(const uint64_t *arguments, int64_t task, char *scratch);
typedef struct workers workers;

/* Makes or replaces *w as needed. Threads start only when there are tasks to share. */
afc_status workers_run(workers **w, int threads, task_function *function, const uint64_t *arguments,
                       const grid *tasks);
void workers_stop(workers *w);

#endif
