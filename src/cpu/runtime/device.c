#include "cpu/runtime/device.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"
#include "core/integers.h"
#include "core/process.h"
#include "core/quota.h"
#include "cpu/backend.h"
#include "cpu/generate/generate.h"
#include "cpu/generate/skeleton.h"
#include "cpu/libraries/libraries.h"

enum { HUGE_PAGE_BYTES = 2 << 20, SPARE_BYTES = 64 << 20, MOST_HEADROOM_BYTES = 128 << 20 };

typedef struct cpu_device {
  device device;
  workers *workers;
  int alarm;
  uint64_t error_words[ERROR_WORDS];
} cpu_device;

/* In a container, mapping memory past the limit succeeds, and touching it kills the process. So the
 * blocks of all contexts are counted against the limit, less some headroom for the rest of the
 * program. What other processes use is left out, since it would change plans from run to run. */
static struct {
  int64_t limit, allowed;
  _Atomic int64_t taken;
} container;

/* Large blocks are mapped, so that they get huge pages and go back to the system when freed. */
static void *allocate_block(int64_t bytes) {
  if (bytes < HUGE_PAGE_BYTES)
    return aligned_alloc(LINE_BYTES, (size_t)round_up(bytes, LINE_BYTES));
  void *block =
      mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED)
    return NULL;
  madvise(block, (size_t)bytes, MADV_HUGEPAGE);
  return block;
}

static afc_status allocate(memory_source *memory, int64_t bytes, void **address) {
  (void)memory;
  int64_t taken = atomic_fetch_add(&container.taken, bytes);
  bool fits = bytes <= container.allowed - taken;
  if (fits && (*address = allocate_block(bytes)))
    return AFC_OK;
  container.taken -= bytes;
  if (fits)
    return fail(AFC_ERROR_MEMORY, "out of memory: cannot allocate %" PRId64 " bytes", bytes);
  return fail(AFC_ERROR_MEMORY,
              "out of memory: %" PRId64
              " more bytes do not fit in the container's limit of %" PRId64 " (arrays hold %" PRId64
              ")",
              bytes, container.limit, taken);
}

static void release(memory_source *memory, void *address, int64_t bytes) {
  (void)memory;
  if (bytes < HUGE_PAGE_BYTES)
    free(address);
  else
    munmap(address, (size_t)bytes);
  container.taken -= bytes;
}

static memory_source host_memory = {allocate, release, 0, SPARE_BYTES};

static void measure_memory(void) {
  container.limit = quota_bytes("");
  container.allowed = container.limit - min64(container.limit / 16, MOST_HEADROOM_BYTES);
  host_memory.total_bytes = min64(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), container.limit);
}

static void close_device(device *base) {
  workers_stop(((cpu_device *)base)->workers);
  free(base->target);
  free(base);
}

afc_status cpu_run(device *d, task_function *function, const void *arguments, int64_t tasks,
                   int64_t scratch_bytes) {
  return workers_run(&((cpu_device *)d)->workers, device_threads(d), function, arguments, tasks,
                     scratch_bytes);
}

static afc_status launch_kernel(device *base, const launch *l, uint64_t *arguments) {
  return cpu_run(base, (task_function *)l->module->function, arguments, l->blocks,
                 ((const cpu_tiling *)l->tiling)->scratch_bytes);
}

static void idle_task(const uint64_t *arguments, int64_t task, char *scratch) {
  (void)arguments, (void)task, (void)scratch;
}

static afc_status prepare(device *base, const launch *l) {
  return cpu_run(base, idle_task, NULL, min64(l->blocks, device_threads(base)),
                 ((const cpu_tiling *)l->tiling)->scratch_bytes);
}

enum { COPY_TO, COPY_FROM, COPY_BYTES, COPY_TASK_BYTES = 1 << 20 };

static void copy_task(const uint64_t *arguments, int64_t task, char *scratch) {
  (void)scratch;
  int64_t done = task * COPY_TASK_BYTES;
  size_t bytes = (size_t)min64((int64_t)arguments[COPY_BYTES] - done, COPY_TASK_BYTES);
  if (arguments[COPY_FROM])
    memcpy((char *)arguments[COPY_TO] + done, (const char *)arguments[COPY_FROM] + done, bytes);
  else
    memset((char *)arguments[COPY_TO] + done, 0, bytes);
}

static afc_status queue_copy(device *base, void *to, const void *from, size_t bytes) {
  const uint64_t arguments[] = {(uintptr_t)to, (uintptr_t)from, bytes};
  return cpu_run(base, copy_task, arguments, ceil_div((int64_t)bytes, COPY_TASK_BYTES), 0);
}

static afc_status queue_clear(device *base, void *to, size_t bytes) {
  return queue_copy(base, to, NULL, bytes);
}

static void move_task(const uint64_t *arguments, int64_t task, char *scratch) {
  (void)scratch;
  const move *m = ((const moves *)arguments)->at;
  uint64_t done = (uint64_t)task * COPY_TASK_BYTES;
  for (; done >= m->bytes; m++)
    done -= (uint64_t)round_up((int64_t)m->bytes, COPY_TASK_BYTES);
  size_t bytes = (size_t)min64((int64_t)(m->bytes - done), COPY_TASK_BYTES);
  char *to = (char *)m->to + done;
  if (m->from)
    memcpy(to, (const char *)m->from + done, bytes);
  else if (m->pattern)
    memcpy(to, &m->pattern, bytes);
  else
    memset(to, 0, bytes);
}

static void describe_mover(device *base, mover_kind kind, mover *m) {
  (void)base;
  m->block_bytes = kind == MOVER_PLAIN ? COPY_TASK_BYTES : 0;
  m->module.function = (void *)move_task;
}

static afc_status copy(device *base, void *to, const void *from, size_t bytes) {
  bool overlaps =
      (uintptr_t)to - (uintptr_t)from < bytes || (uintptr_t)from - (uintptr_t)to < bytes;
  if (bytes > COPY_TASK_BYTES && !overlaps)
    return queue_copy(base, to, from, bytes);
  memmove(to, from, bytes);
  return AFC_OK;
}

static void transfer_task(const uint64_t *arguments, int64_t task, char *scratch) {
  (void)scratch;
  transfer *t = (transfer *)(uintptr_t)arguments[0];
  int64_t done = task * PIECE_BYTES;
  int error = t->error ? 0
                       : t->move(t->state, done, t->data + done,
                                 (size_t)min64(t->bytes - done, PIECE_BYTES));
  if (error)
    t->error = error;
}

static afc_status transfer_in_place(device *base, transfer *t) {
  return cpu_run(base, transfer_task, &(uint64_t){(uintptr_t)t}, ceil_div(t->bytes, PIECE_BYTES),
                 0);
}

static afc_status sync_device(device *base) {
  (void)base;
  return AFC_OK;
}

static afc_status set_mark(device *base, time_mark *mark) {
  (void)base;
  mark->seconds = process_seconds();
  return AFC_OK;
}

static afc_status time_between(device *base, time_mark start, time_mark end, double *seconds) {
  (void)base;
  *seconds = end.seconds - start.seconds;
  return AFC_OK;
}

static const device_methods methods = {close_device, cpu_load,     launch_kernel,     queue_copy,
                                       queue_clear,  copy,         transfer_in_place, sync_device,
                                       set_mark,     time_between, describe_mover,    prepare};

/* Of the processor's features, those that a compiler may use for a kernel. */
static void list_instructions(char *features, cpu_target *t) {
  static const char *const families[] = {"sse",   "ssse",  "avx",    "fma",  "f16c", "bmi",
                                         "abm",   "movbe", "popcnt", "gfni", "apx",  "xop",
                                         "asimd", "sve",   "fphp",   "bf16", "i8mm"};
  for (const char *feature; (feature = strsep(&features, " \n"));)
    for (int i = 0; i < COUNT_OF(families); i++)
      if (strncmp(feature, families[i], strlen(families[i])) == 0) {
        size_t used = strlen(t->hardware);
        snprintf(t->hardware + used, sizeof t->hardware - used, " %s", feature);
      }
}

static void describe(cpu_device *d) {
  char line[4096], model[128] = "CPU";
  cpu_target *t = (cpu_target *)d->device.target;
  snprintf(t->hardware, sizeof t->hardware, "%s", t->has_libmvec ? "libmvec" : "libm");
  FILE *info = fopen("/proc/cpuinfo", "re");
  while (info && fgets(line, sizeof line, info) && line[0] != '\n')
    if (sscanf(line, "model name : %127[^\n]", model) != 1 &&
        (strncmp(line, "flags", 5) == 0 || strncmp(line, "Features", 8) == 0))
      list_instructions(line, t);
  if (info)
    fclose(info);
  snprintf(d->device.description, sizeof d->device.description,
           "%s, %d cores, compiler %.100s, math from %s", model, d->device.cores, t->compiler,
           t->has_libmvec ? "libmvec" : "libm");
}

afc_status cpu_open(const char *compiler, device **opened) {
  process_lock();
  if (!host_memory.total_bytes)
    measure_memory();
  process_unlock();
  cpu_device *d = calloc(1, sizeof *d);
  if (!d)
    return fail_out_of_memory();
  d->device = (device){&methods,
                       .libraries = {&openblas_products, &fftw_transforms, &lapack_factorizations,
                                     &cpu_convolutions, NULL},
                       .memory = &host_memory,
                       .cores = (int)min64(process_cores(), MAX_THREADS),
                       .name = "cpu",
                       .error_words = d->error_words,
                       .alarm = &d->alarm};
  afc_status status = cpu_open_target(compiler, &d->device.target);
  if (status != AFC_OK) {
    free(d);
    return status;
  }
  describe(d);
  *opened = &d->device;
  return AFC_OK;
}
