/* Contexts. A context is one device, one stream and one memory pool. One thread uses it at a time;
 * any number of contexts work side by side and share compiled kernels. */
#ifndef AFC_CONTEXT_H
#define AFC_CONTEXT_H

#include <afc/status.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct afc_context afc_context;

/* Opens "cpu", "cuda" or "cuda:N". NULL means $AFC_DEVICE, else the first usable GPU, else the CPU.
 * Returns NULL on failure, which includes a bad value in an AFC_ environment variable. */
afc_context *afc_open(const char *device);

/* Frees the context and every array of it. NULL is fine. */
void afc_close(afc_context *context);

/* "cpu" or "cuda:N"; empty on failure. The text lives as long as the context. */
const char *afc_device(const afc_context *context);

/* The device's model, versions, and why no GPU is used. The text lives as long as the context. */
const char *afc_description(const afc_context *context);

/* Waits for all the work that the context has queued. It reports the first bad index that any of
 * that work has met since the last afc_sync: see AFC_BORDER_ERROR. */
afc_status afc_sync(afc_context *context);

/* Each option has an environment variable that sets its default: AFC_OPTION_THREADS has
 * AFC_THREADS, and so on. */
typedef enum afc_option {
  AFC_OPTION_INDEX_BITS,     /* 0: narrowest that is safe, per kernel (default); 32; 64 */
  AFC_OPTION_PLAIN_DIVISION, /* 1: indices use / and % in place of multiply and shift */
  AFC_OPTION_SCALAR_ACCESS,  /* 1: one element per load, store and GPU thread */
  AFC_OPTION_FAST_MATH,      /* 1: allow contraction, wider intermediates, approximations */
  AFC_OPTION_THREADS,        /* CPU workers; 0: the cores this process may use (default) */
  AFC_OPTION_MEMORY_LIMIT,   /* bytes the pool may hold; 0: no limit (default) */
} afc_option;

/* Sets an option for the evaluations that follow. */
afc_status afc_set_option(afc_context *context, afc_option option, int64_t value);

/* The option's value, or -1 on failure. */
int64_t afc_get_option(const afc_context *context, afc_option option);

typedef enum afc_counter {
  AFC_COUNTER_LAUNCHES,       /* kernels run; one step's of a loop whose `until` the GPU tests */
  AFC_COUNTER_COMPILES,       /* kernels this context had to compile: found in no cache */
  AFC_COUNTER_BYTES_IN_USE,   /* by arrays */
  AFC_COUNTER_BYTES_RESERVED, /* by the pool, in use or kept for reuse */
  AFC_COUNTER_BYTES_PEAK,     /* the most in use since the context opened or was last trimmed */
  AFC_COUNTER_INDEX_BITS,     /* the index width of the last kernel run */
  AFC_COUNTER_HANDLES,        /* live handles, for finding leaks */
  AFC_COUNTER_PLANS,          /* plans built: expressions that were found in no cache */
} afc_counter;

/* The counter's value, or -1 on failure. */
int64_t afc_get_counter(const afc_context *context, afc_counter counter);

/* Returns the pool's unused memory to the system, and restarts AFC_COUNTER_BYTES_PEAK. */
afc_status afc_trim(afc_context *context);

/* Starts timing on the device's own clock and stream. */
afc_status afc_timer_start(afc_context *context);

/* Waits for the work queued since afc_timer_start, and gives the time that it took. */
afc_status afc_timer_stop(afc_context *context, double *seconds);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
