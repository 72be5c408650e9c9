/* OpenBLAS cannot report a failure: without memory for a buffer it tries for ever, and without a
 * thread it hangs or raises SIGINT. So afc gets both before a call, and its copy of the library is
 * handed them when it asks. Callers queue here for the buffers, for the number of threads, which is
 * one setting for all of them, and behind a fork. */
#include "cpu/libraries/openblas.h"

#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>

#include "core/error.h"
#include "core/integers.h"
#include "core/private_library.h"
#include "core/process.h"

enum { BUFFER_BYTES = 128 << 20, MAX_BUFFERS = 2 * MAX_OPENBLAS_CALLERS + 1 };
enum { SHARED_CALL_BYTES = 4 << 20 }; /* for the table that a call on several threads allocates */
enum { SERIAL_BUILD, PTHREAD_BUILD }; /* as openblas_get_parallel says; 2 is OpenMP */

/* Set once, when the library is loaded. */
static struct {
  int build, own_buffers;
  void (*set_threads)(int);
  void (*stop_threads)(void);
} blas;

/* Under the process's lock. */
static unsigned next_ticket, current_ticket;
static int callers, current_threads = 1;
static int pool_size; /* OpenBLAS's pool never shrinks, and each of its threads keeps a buffer */

/* ---- Buffers: one for each thread that is in the library ---- */

static void *buffers[MAX_BUFFERS];
static atomic_int reserved_buffers, taken_buffers;

/* Maps buffers, and gives their total. They are never freed, and address space may have a cap. So
 * it maps all that are `needed` or none, and up to `wanted` only while as much again stays free. */
static int reserve_buffers(int needed, int wanted) {
  while (reserved_buffers < min64(wanted, MAX_BUFFERS)) {
    int64_t room = reserved_buffers < needed ? needed - reserved_buffers : reserved_buffers + 2;
    if (!process_has_room(room * BUFFER_BYTES))
      break;
    void *buffer =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
      break;
    buffers[reserved_buffers] = buffer;
    reserved_buffers++;
  }
  return reserved_buffers;
}

/* Stands in for OpenBLAS's mmap, and hands out a reserved buffer, which OpenBLAS then keeps. */
static void *take_buffer(void *address, size_t bytes, int protection, int flags, int file,
                         off_t offset) {
  for (int next = taken_buffers; bytes <= BUFFER_BYTES && file < 0 && next < reserved_buffers;)
    if (atomic_compare_exchange_weak(&taken_buffers, &next, next + 1))
      return buffers[next];
  return mmap(address, bytes, protection, flags, file, offset);
}

/* ---- Threads: afc starts them, and they wait to be told what to run ---- */

typedef struct assignment {
  void *(*run)(void *), *argument;
  pthread_t *thread;
} assignment;

static assignment next_assignment;
static sem_t assigned, accepted;
static int spare_threads, running_threads;

static void wait_for(sem_t *event) {
  while (sem_wait(event) != 0) /* a signal's handler ran */
    continue;
}

static void *await_assignment(void *unused) {
  (void)unused;
  wait_for(&assigned);
  assignment own = next_assignment;
  *own.thread = pthread_self();
  sem_post(&accepted);
  return own.run(own.argument);
}

static afc_status reserve_threads(int count) {
  for (pthread_t thread; spare_threads + running_threads < count; spare_threads++)
    TRY(process_start_thread(&thread, await_assignment, NULL));
  return AFC_OK;
}

/* Stands in for OpenBLAS's pthread_create, which only set_threads reaches. */
static int take_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                       void *argument) {
  if (!spare_threads)
    return pthread_create(thread, attributes, run, argument);
  spare_threads--;
  running_threads++;
  next_assignment = (assignment){run, argument, thread};
  sem_post(&assigned);
  wait_for(&accepted);
  return 0;
}

static void set_threads(int threads) {
  if (threads != current_threads)
    blas.set_threads(current_threads = threads);
}

/* ---- The queue. It is first come, first served, so that a loop of calls starves no one. ---- */

static void wait_for_turn(void) {
  for (unsigned ticket = next_ticket++; ticket != current_ticket;)
    process_wait();
}

static void end_turn(void) {
  if (++current_ticket != next_ticket)
    process_notify();
}

/* Waits for buffers and threads, and sets `admitted` to how many tasks may run side by side. */
static afc_status admit(int tasks, int threads, int *admitted) {
  int pool = (int)max64(pool_size, threads - 1), kept = blas.own_buffers + pool;
  int most = blas.build == SERIAL_BUILD ? 1 : MAX_OPENBLAS_CALLERS;
  for (;; process_wait()) {
    int wanted = (int)min64(callers + tasks, most);
    *admitted = (int)min64(wanted, reserve_buffers(kept + 1, kept + wanted) - kept) - callers;
    if (!callers || (*admitted > 0 && threads == current_threads))
      break;
  }
  if (*admitted <= 0)
    return fail(AFC_ERROR_MEMORY,
                "out of memory: OpenBLAS needs %d MiB of address space for each of %d threads",
                BUFFER_BYTES >> 20, pool + 1);
  if (threads > 1) {
    TRY(reserve_threads(pool));
    if (!process_has_room(SHARED_CALL_BYTES))
      return fail_out_of_memory();
  }
  pool_size = pool;
  set_threads(threads);
  callers += *admitted;
  return AFC_OK;
}

typedef struct job {
  task_function *function;
  const uint64_t *arguments;
  int64_t tasks;
  int callers;
} job;

static void run_share(const uint64_t *arguments, int64_t caller, char *scratch) {
  const job *j = (const job *)arguments;
  for (int64_t task = caller; task < j->tasks; task += j->callers)
    j->function(j->arguments, task, scratch);
}

afc_status openblas_run(device *d, task_function *function, const void *arguments, int64_t tasks,
                        int threads) {
  job j = {function, arguments, tasks, 0};
  process_lock();
  wait_for_turn();
  afc_status status = admit(
      (int)clamp64(tasks, 1, MAX_OPENBLAS_CALLERS),
      blas.build == PTHREAD_BUILD ? (int)min64(threads, MAX_OPENBLAS_CALLERS) : 1, &j.callers);
  end_turn();
  process_unlock();
  TRY(status);
  status = cpu_run(d, run_share, &j, j.callers, 0);
  process_lock();
  callers -= j.callers;
  process_notify();
  process_unlock();
  return status;
}

/* ---- fork: it waits for the calls that have begun, and the next one starts the pool again ---- */

static void before_fork(void) {
  process_lock();
  wait_for_turn();
  while (callers)
    process_wait();
  if (running_threads) {
    set_threads(1);
    blas.stop_threads();
    running_threads = 0;
  }
  process_unlock();
}

static void resume_in_parent(void) {
  process_lock();
  end_turn();
  process_unlock();
}

static void forget_other_threads(void) {
  current_ticket = next_ticket;
  spare_threads = 0;
  sem_init(&assigned, false, 0);
  sem_init(&accepted, false, 0);
}

__attribute__((constructor)) static void watch_forks(void) {
  forget_other_threads();
  pthread_atfork(before_fork, resume_in_parent, forget_other_threads);
}

/* ---- Loading ---- */

/* Releases up to 0.3.24 take a processor that they do not know for a Pentium 4, and then run five
 * times slower. So the kernels are chosen by the instructions that it has. */
static const char *core_type(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
    return "SkylakeX";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return "Haswell";
#endif
  return NULL;
}

/* The library starts with no threads. Those of the OpenMP build would be the host's, with its
 * settings, and would not survive a fork, so that build never learns that there could be more. */
static const char *read_setting(const char *variable) {
  const char *value = strstr(variable, "_NUM_THREADS") ? "1" : process_setting(variable);
  return !value && strcmp(variable, "OPENBLAS_CORETYPE") == 0 ? core_type() : value;
}
static int one_thread(void) { return 1; }
static int do_nothing(void) { return 0; }

/* Some builds take a buffer as they load. */
static bool prepare(void) {
  process_lock();
  bool has_buffer = reserve_buffers(1, 1) > 0;
  process_unlock();
  return has_buffer;
}

static const char *inspect(void *handle) {
  const char *(*configuration)(void) = (const char *(*)(void))dlsym(handle, "openblas_get_config");
  int (*build)(void) = (int (*)(void))dlsym(handle, "openblas_get_parallel");
  blas.set_threads = (void (*)(int))dlsym(handle, "openblas_set_num_threads");
  blas.stop_threads = (void (*)(void))dlsym(handle, "blas_thread_shutdown_");
  blas.own_buffers = taken_buffers;
  if (!configuration || !build ||
      ((blas.build = build()) == PTHREAD_BUILD && !(blas.set_threads && blas.stop_threads)))
    return "lacks the functions that control its threads";
  return strstr(configuration(), "USE64BITINT")
             ? "was built with 64-bit integers, though its name, libopenblas.so.0, promises 32"
             : NULL;
}

static const replacement replacements[] = {{"mmap", take_buffer},
                                           {"pthread_create", take_thread},
                                           {"getenv", read_setting},
                                           {"omp_get_max_threads", one_thread},
                                           {"omp_set_num_threads", do_nothing},
                                           {"__register_atfork", do_nothing},
                                           {"pthread_atfork", do_nothing},
                                           {NULL, NULL}};
private_library private_openblas = {replacements, prepare, .inspect = inspect};
