#include "core/library.h"

#include <limits.h>
#include <string.h>

#include "core/error.h"
#include "core/process.h"

enum { MAX_FUNCTIONS = 128, CAUSE_BYTES = ERROR_MESSAGE_BYTES / 2 };

static bool is_open(library *l) {
  return atomic_load_explicit(&l->state, memory_order_acquire) == LIBRARY_OPEN;
}

static bool load(library *l, char cause[CAUSE_BYTES]) {
  char path[PATH_MAX];
  void *handle = dlopen(l->file, RTLD_NOW);
  if (!handle)
    snprintf(cause, CAUSE_BYTES, "was not found (%s)", dlerror());
  if (!handle && l->folder) {
    snprintf(path, sizeof path, "%s/%s", l->folder, l->file);
    handle = dlopen(path, RTLD_NOW);
  }
  void *found[MAX_FUNCTIONS];
  size_t count = 0;
  while (handle && l->symbols[count] && (found[count] = dlsym(handle, l->symbols[count])))
    count++;
  if (handle && l->symbols[count])
    snprintf(cause, CAUSE_BYTES, "lacks %s", l->symbols[count]);
  process_lock();
  if (!is_open(l)) {
    memcpy(l->functions, found, count * sizeof *found);
    atomic_store(&l->state, l->symbols[count] ? LIBRARY_MISSING : LIBRARY_OPEN);
  }
  process_unlock();
  return is_open(l);
}

afc_status library_open(library *l) {
  char cause[CAUSE_BYTES];
  return is_open(l) || load(l, cause)
             ? AFC_OK
             : fail(AFC_ERROR_DEVICE, "%s %s; install %s", l->name, cause, l->package);
}

bool library_is_present(library *l) {
  char cause[CAUSE_BYTES];
  return is_open(l) || (atomic_load(&l->state) == LIBRARY_UNTRIED && load(l, cause));
}
