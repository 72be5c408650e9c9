/* Ending a benchmark that cannot go on. */
#ifndef BENCH_DIE_H
#define BENCH_DIE_H

#include <afc/afc.h>
#include <err.h>

#define die(...) errx(1, __VA_ARGS__)

static inline void require(afc_status status) {
  if (status != AFC_OK)
    die("%s", afc_last_error());
}

#endif
