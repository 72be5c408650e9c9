/* See failing_allocator.h. CMakeLists.txt lists the same functions for the linker. */
#include "failing_allocator.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { MAX_LIVE = 1 << 14 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool watching, has_failed;
static long countdown, live_count;
static void *live[MAX_LIVE];

void fail_allocation(long nth) {
  watching = true;
  has_failed = false;
  countdown = nth;
}

bool allocation_has_failed(void) { return has_failed; }
long live_allocations(void) { return live_count; }

static bool should_fail(void) {
  pthread_mutex_lock(&lock);
  bool fails = countdown > 0 && --countdown == 0;
  has_failed |= fails;
  pthread_mutex_unlock(&lock);
  if (fails)
    errno = ENOMEM;
  return fails;
}

static void *remember(void *memory) {
  pthread_mutex_lock(&lock);
  if (live_count == MAX_LIVE)
    abort();
  if (watching && memory && memory != MAP_FAILED)
    live[live_count++] = memory;
  pthread_mutex_unlock(&lock);
  return memory;
}

static void forget(const void *memory) {
  pthread_mutex_lock(&lock);
  for (long i = live_count - 1; i >= 0; i--)
    if (live[i] == memory)
      live[i] = live[--live_count];
  pthread_mutex_unlock(&lock);
}

#define WRAP(type, name, ...)      \
  type __real_##name(__VA_ARGS__); \
  type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t bytes) { return should_fail() ? NULL : remember(__real_malloc(bytes)); }

WRAP(void *, calloc, size_t count, size_t bytes) {
  return should_fail() ? NULL : remember(__real_calloc(count, bytes));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes) {
  return should_fail() ? NULL : remember(__real_aligned_alloc(alignment, bytes));
}

WRAP(char *, strdup, const char *text) {
  return should_fail() ? NULL : remember(__real_strdup(text));
}

WRAP(void *, realloc, void *memory, size_t bytes) {
  if (should_fail())
    return NULL;
  forget(memory);
  return remember(__real_realloc(memory, bytes));
}

WRAP(void, free, void *memory) {
  forget(memory);
  __real_free(memory);
}

WRAP(void *, mmap, void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
  return should_fail() ? MAP_FAILED
                       : remember(__real_mmap(address, bytes, protection, flags, file, offset));
}

WRAP(int, munmap, void *address, size_t bytes) {
  forget(address);
  return __real_munmap(address, bytes);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument) {
  return should_fail() ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}
