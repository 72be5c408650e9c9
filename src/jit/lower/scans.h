/* Where a kernel can read a scan without storing it: at each step along the scan's axis, some steps
 * behind that, or at its end. */
#ifndef AFC_JIT_LOWER_SCANS_H
#define AFC_JIT_LOWER_SCANS_H

#include "jit/lower/traversal.h"

static inline int scanned_axis(const formula *f, const term *scan_or_sort) {
  return __builtin_ctzll((uint64_t)term_settings(f, scan_or_sort)[0]);
}

/* Whether the place is the last of its row, as in `c[:, -1]`. That is a reduction of the scan. */
bool is_at_end_of_scan(const traversal *t, const place *p);

/* The step at which a kernel reads this place of a scan. That is the place's coordinate, unless it
 * lags behind the steps and waits at 0 for them, as in `concat([ones, c[:, :-1]])`. */
int step_of_scan(traversal *t, const place *p);

place place_in_scanned(const traversal *t, const place *p, int which);

/* The value of a place in a scan, from those of its inputs. */
int lower_scan(traversal *t, const frame *f);

#endif
