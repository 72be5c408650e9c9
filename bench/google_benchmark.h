/* As much of Google Benchmark as batched_add needs, for C. */
#ifndef BENCH_GOOGLE_BENCHMARK_H
#define BENCH_GOOGLE_BENCHMARK_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gbench_state gbench_state;

/* Takes Google Benchmark's flags out of the command line. */
void gbench_initialize(int *argc, char **argv);
void gbench_register(const char *name, void (*run)(gbench_state *, void *), void *argument,
                     double min_seconds); /* 0 leaves it to the flags */
/* False if the filter matched no case. A quiet run prints no table. */
bool gbench_run(bool is_quiet);

bool gbench_keep_running(gbench_state *state);
void gbench_set_counter(gbench_state *state, const char *name, double value);
void gbench_skip(gbench_state *state, const char *reason);

#ifdef __cplusplus
}
#endif

#endif
