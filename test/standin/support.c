/* Settings, planned failures and temporary files. */
#include "support.h"
#include "standin.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

long standin_setting(const char *name, long fallback) {
  const char *text = getenv(name);
  return text && *text ? strtol(text, NULL, 10) : fallback;
}

static pthread_mutex_t plan_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
  char function[64];
  long nth, count, calls;
  int error;
} plan;

void standin_fail(const char *function, long nth, long count, int error) {
  pthread_mutex_lock(&plan_lock);
  snprintf(plan.function, sizeof plan.function, "%s", function);
  plan.nth = nth;
  plan.count = count;
  plan.calls = 0;
  plan.error = error;
  pthread_mutex_unlock(&plan_lock);
}

bool standin_has_failed(void) {
  pthread_mutex_lock(&plan_lock);
  bool failed = plan.count > 0 && plan.calls >= plan.nth;
  pthread_mutex_unlock(&plan_lock);
  return failed;
}

int standin_planned_error(const char *function) {
  pthread_mutex_lock(&plan_lock);
  bool fails = strcmp(function, plan.function) == 0 && ++plan.calls >= plan.nth &&
               plan.calls - plan.nth < plan.count;
  int error = fails ? plan.error : 0;
  pthread_mutex_unlock(&plan_lock);
  return error;
}

void standin_abort(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("GPU stand-in: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  abort();
}

void *standin_allocate(size_t bytes) {
  void *memory = malloc(bytes ? bytes : 1);
  if (!memory)
    standin_abort("no memory for %zu bytes", bytes);
  return memory;
}

void standin_write_temporary(char path[PATH_MAX], const void *data, size_t bytes) {
  const char *folder = getenv("TMPDIR");
  snprintf(path, PATH_MAX, "%s/standin-XXXXXX", folder && *folder ? folder : "/tmp");
  int file = mkstemp(path);
  if (file < 0 || write(file, data, bytes) != (ssize_t)bytes)
    standin_abort("cannot write %s: %s", path, strerror(errno));
  close(file);
}

void standin_remove_temporary(const char *path) {
  if (!standin_setting("STANDIN_KEEP", 0))
    unlink(path);
}
