#include "core/vector.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"

afc_status vector_grow(void *at, size_t *capacity, size_t wanted, size_t item_bytes) {
  size_t grown = wanted > 2 * *capacity ? wanted + 16 : 2 * *capacity;
  void *items;
  memcpy(&items, at, sizeof items);
  items = reallocarray(items, grown, item_bytes);
  if (!items)
    return fail_out_of_memory();
  memcpy(at, &items, sizeof items);
  *capacity = grown;
  return AFC_OK;
}
