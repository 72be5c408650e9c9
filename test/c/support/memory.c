/* Memory that the test owns, of exactly the size asked for, and windows on it. */
#include "gpu.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct mapping {
  char *start;
  size_t bytes;
} mapping;

static void unmap(void *argument) {
  const mapping *m = argument;
  ASAN_UNPOISON_MEMORY_REGION(m->start, m->bytes);
  munmap(m->start, m->bytes);
}

/* Between two guard pages. With ASan, which watches the slack, it starts at the first; otherwise it
 * ends at the second. */
static void *guarded_host_memory(size_t bytes) {
  size_t page = sysconf(_SC_PAGESIZE), usable = (bytes + page - 1) / page * page;
  mapping *m = temporary(sizeof *m);
  m->bytes = usable + 2 * page;
  m->start = mmap(NULL, m->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  assert_true(m->start != MAP_FAILED);
  at_test_end(unmap, m);
  char *first = m->start + page;
  assert_int_equal(mprotect(first, usable, PROT_READ | PROT_WRITE), 0);
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(first + bytes, usable - bytes);
  return first;
#else
  return first + usable - bytes;
#endif
}

static void free_on_gpu(void *memory) { CUDA(cuMemFree_v2(memory)); }

void *device_memory(size_t bytes) {
  if (!on_gpu())
    return guarded_host_memory(bytes);
  void *memory = NULL;
  CUDA(cuMemAlloc_v2(&memory, bytes));
  at_test_end(free_on_gpu, memory);
  return memory;
}

void copy_memory(void *to, const void *from, size_t bytes) {
  assert_ok(afc_sync(context));
  if (on_gpu()) {
    CUDA(cuMemcpyAsync(to, from, bytes, NULL));
    CUDA(cuStreamSynchronize(NULL));
  } else {
    memcpy(to, from, bytes);
  }
}

static afc_array window_like(afc_array a, const void *contents) {
  void *memory = device_memory(bytes_of(a));
  copy_memory(memory, contents, bytes_of(a));
  return afc_wrap(context, memory, afc_dtype_of(a), afc_shape(a), NULL);
}

afc_array guarded(afc_array a) {
  void *contents = temporary(bytes_of(evaluated(a)));
  assert_ok(afc_to_host(a, contents, bytes_of(a)));
  return window_like(a, contents);
}

afc_array written(afc_array a) {
  assert_ok(a);
  afc_array target = window_like(a, memset(temporary(bytes_of(a)), 0xff, bytes_of(a)));
  assert_ok(afc_eval_into(target, a));
  return target;
}
