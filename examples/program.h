/* What the larger examples have in common: their arguments, their errors and a stopwatch. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include <afc/afc.h>
#include <stdlib.h>
#include <time.h>

static inline void stop(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static inline void stop_at_failure(afc_status status, const char *message, void *data) {
  (void)status, (void)data;
  stop(message);
}

/* From here on any failure of afc ends the program, so no call needs a check. */
static inline afc_context *start(void) {
  afc_set_error_handler(stop_at_failure, NULL);
  return afc_open(NULL);
}

/* The argument at `place`, if there is one: a whole number from `least` to a billion. */
static inline int64_t argument(int argc, char **argv, int place, int64_t otherwise, int64_t least,
                               const char *usage) {
  char *end = "";
  int64_t value = place < argc ? strtoll(argv[place], &end, 10) : otherwise;
  if (*end || value < least || value > 1000000000)
    stop(usage);
  return value;
}

static inline double item(afc_array a) {
  double value = 0;
  afc_item(a, &value);
  return value;
}

/* Times rounds of like work, each of which ends by reading a result. */
typedef struct stopwatch {
  double start, first, fastest;
  int64_t rounds;
} stopwatch;

static inline double milliseconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static inline void end_round(stopwatch *watch) {
  double taken = milliseconds() - watch->start;
  watch->first = watch->rounds ? watch->first : taken;
  watch->fastest = watch->rounds++ && watch->fastest < taken ? watch->fastest : taken;
  watch->start = milliseconds();
}

static inline int finish(afc_context *context, const stopwatch *watch, const char *round) {
  fprintf(stderr,
          "%s on %s: %.4f ms at first, %.4f ms at best; at most %lld bytes, and %lld plans.\n",
          round, afc_device(context), watch->first, watch->fastest,
          (long long)afc_get_counter(context, AFC_COUNTER_BYTES_PEAK),
          (long long)afc_get_counter(context, AFC_COUNTER_PLANS));
  afc_close(context);
  return 0;
}

#endif
