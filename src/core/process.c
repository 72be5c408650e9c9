#include "core/process.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "core/error.h"
#include "core/integers.h"
#include "core/quota.h"

enum { THREAD_STACK_BYTES = 16 << 20 }; /* NVRTC recurses deeply */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static unsigned generation;

void process_lock(void) { pthread_mutex_lock(&lock); }
void process_unlock(void) { pthread_mutex_unlock(&lock); }
void process_wait(void) { pthread_cond_wait(&changed, &lock); }
void process_notify(void) { pthread_cond_broadcast(&changed); }
unsigned process_generation(void) { return generation; }

static void resume_in_child(void) {
  generation++;
  pthread_cond_init(&changed, NULL); /* forgets waiters that only the parent has */
  process_unlock();
}

/* Registered first, so a fork takes the lock last, after afc's other handlers have used it. */
__attribute__((constructor(101))) static void watch_forks(void) {
  pthread_atfork(process_lock, process_unlock, resume_in_child);
}

int process_cores(void) {
  cpu_set_t cores;
  int allowed = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
  return (int)min64(allowed, quota_cores(""));
}

const char *process_setting(const char *variable) {
  const char *value = secure_getenv(variable);
  return value && *value ? value : NULL;
}

bool process_may_write(int64_t file_bytes) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || (rlim_t)file_bytes <= limit.rlim_cur)
    return true;
  errno = EFBIG;
  return false;
}

bool process_has_room(int64_t bytes) {
  void *room = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, (size_t)bytes) == 0;
}

afc_status process_start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t asynchronous, before;
  sigfillset(&asynchronous);
  sigdelset(&asynchronous, SIGSEGV);
  sigdelset(&asynchronous, SIGBUS);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
  pthread_sigmask(SIG_SETMASK, &asynchronous, &before);
  int error = pthread_create(thread, &attributes, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  if (!error)
    pthread_setname_np(*thread, OWN_THREAD_NAME);
  return error ? fail(AFC_ERROR_MEMORY, "cannot start a thread: %s", strerror(error)) : AFC_OK;
}

double process_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
