#include "core/pool.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"

enum { SMALLEST_BLOCK = 256, SMALL_BLOCK = 1 << 20 };

typedef struct lent_block {
  shared_owner owner;
  memory_source *source;
  void *address;
  int64_t capacity;
} lent_block;

/* Coarse steps let small arrays of changing shapes share blocks; large ones waste under 0.4%. */
static int64_t capacity_for(int64_t bytes) {
  int64_t steps = bytes < SMALL_BLOCK ? 16 : 512;
  return round_up(bytes, max64(SMALLEST_BLOCK, ceil_power_of_two(bytes) / steps));
}

static void give_back(pool *p, buffer *b) {
  p->reserved -= b->capacity;
  if (b->owner)
    owner_release(b->owner);
  else
    p->source->release(p->source, b->address, b->capacity);
  free(b);
}

/* Gives unused blocks back, the largest first, until at most `bytes` of them remain. */
static void shrink_unused(pool *p, int64_t bytes) {
  for (int list = COUNT_OF(p->free_lists) - 1; list >= 0; list--)
    while (p->free_lists[list] && p->unused > bytes) {
      buffer *b = p->free_lists[list];
      p->free_lists[list] = b->next;
      p->unused -= b->capacity;
      give_back(p, b);
    }
}

/* Any that suits, if `address` is NULL. */
static buffer *take_unused(pool *p, int64_t capacity, const void *address) {
  for (buffer **link = &p->free_lists[ceil_log2(capacity)]; *link; link = &(*link)->next) {
    buffer *b = *link;
    if (b->capacity >= capacity && b->capacity - capacity <= capacity / 8 &&
        (!address || b->address == address)) {
      *link = b->next;
      p->unused -= b->capacity;
      return b;
    }
  }
  return NULL;
}

static afc_status grow(pool *p, int64_t bytes, buffer **grown) {
  int64_t capacity = capacity_for(bytes), taken = p->reserved - p->unused;
  p->has_refused = true;
  if (p->limit) {
    if (taken + bytes > p->limit)
      return fail(AFC_ERROR_MEMORY,
                  "%" PRId64 " more bytes would pass the memory limit of %" PRId64 " (%" PRId64
                  " are in use)",
                  bytes, p->limit, taken);
    capacity = min64(capacity, p->limit - taken);
    shrink_unused(p, p->limit - taken - capacity);
  }
  if (bytes > p->source->total_bytes - taken)
    return fail(AFC_ERROR_MEMORY,
                "out of memory: %" PRId64 " more bytes would pass the device's %" PRId64
                " (%" PRId64 " are in use)",
                bytes, p->source->total_bytes, taken);
  p->has_refused = false;
  shrink_unused(p, max64(p->source->spare_bytes, 2 * p->peak));

  void *address;
  afc_status status = p->source->allocate(p->source, capacity, &address);
  if (status == AFC_ERROR_MEMORY && p->unused) {
    shrink_unused(p, 0);
    status = p->source->allocate(p->source, capacity, &address);
  }
  TRY(status);
  *grown = malloc(sizeof **grown);
  if (!*grown) {
    p->source->release(p->source, address, capacity);
    return fail_out_of_memory();
  }
  **grown = (buffer){.address = address, .capacity = capacity};
  p->reserved += capacity;
  return AFC_OK;
}

afc_status pool_acquire(pool *p, int64_t bytes, buffer **acquired) {
  return pool_acquire_again(p, bytes, NULL, acquired);
}

afc_status pool_acquire_again(pool *p, int64_t bytes, const void *address, buffer **acquired) {
  if (p->limit && p->reserved > p->limit) /* the limit was lowered */
    shrink_unused(p, 0);
  buffer *b = address ? take_unused(p, capacity_for(bytes), address) : NULL;
  if (!b && !(b = take_unused(p, capacity_for(bytes), NULL)))
    TRY(grow(p, bytes, &b));
  b->bytes = bytes;
  p->in_use += bytes;
  p->peak = max64(p->peak, p->in_use);
  *acquired = b;
  return AFC_OK;
}

void pool_release(pool *p, buffer *b) {
  p->in_use -= b->bytes;
  check_release(b->check);
  b->check = NULL;
  if ((b->owner || p->never_reuses) && !b->pinned) {
    give_back(p, b);
    return;
  }
  buffer **list = b->pinned ? &p->retired : &p->free_lists[ceil_log2(b->capacity)];
  b->next = *list;
  *list = b;
  p->unused += b->pinned ? 0 : b->capacity;
}

static void dispose_of_block(shared_owner *l) {
  lent_block *block = (lent_block *)l;
  block->source->release(block->source, block->address, block->capacity);
  free(block);
}

afc_status pool_lend(pool *p, buffer *b, shared_owner **lent) {
  if (!b->owner) {
    lent_block *block = malloc(sizeof *block);
    if (!block)
      return fail_out_of_memory();
    *block = (lent_block){{1, dispose_of_block}, p->source, b->address, b->capacity};
    b->owner = &block->owner;
  }
  *lent = owner_retain(b->owner);
  return AFC_OK;
}

void pool_trim(pool *p) {
  shrink_unused(p, 0);
  p->peak = p->in_use;
}

void pool_close(pool *p) {
  shrink_unused(p, 0);
  while (p->retired) {
    buffer *b = p->retired;
    p->retired = b->next;
    give_back(p, b);
  }
}
