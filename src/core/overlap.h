/* Decides whether strided regions of memory share a byte. */
#ifndef AFC_CORE_OVERLAP_H
#define AFC_CORE_OVERLAP_H

#include <stdbool.h>
#include <stdint.h>

typedef struct region {
  uintptr_t address; /* of the element whose indices are all 0 */
  int64_t element_bytes;
  int rank;
  const int64_t *shape;
  const int64_t *strides; /* in elements, of any sign; the region spans less than 2^60 bytes */
} region;

typedef struct byte_span {
  uintptr_t first, last; /* both bytes belong to the region */
} byte_span;

/* Of a region that is not empty. */
byte_span region_span(const region *r);

/* Both are exact, except that a layout too tangled to settle in bounded time counts as
 * overlapping. An empty region overlaps nothing. Neither allocates. */
bool regions_overlap(const region *a, const region *b);
bool region_overlaps_itself(const region *r);

#endif
