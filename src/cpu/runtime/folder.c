#include "cpu/runtime/folder.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"

static afc_status report(const char *action, const char *path) {
  return fail(errno == ENOMEM ? AFC_ERROR_MEMORY : AFC_ERROR_COMPILE,
              "cannot %s \"%s\" to build a kernel (see TMPDIR): %s", action, path, strerror(errno));
}

afc_status folder_create(folder *f) {
  static const char *const names[FILE_COUNT] = {"kernel.c", "kernel.so", "log"};
  static atomic_ulong created;
  const char *parent = getenv("TMPDIR");
  parent = parent && *parent ? parent : "/tmp";
  size_t room = strlen(parent) + 64;
  f->path = malloc(room * (1 + FILE_COUNT));
  if (!f->path)
    return fail_out_of_memory();
  snprintf(f->path, room, "%s/afc-%lu-XXXXXX", parent, atomic_fetch_add(&created, 1));
  if (!mkdtemp(f->path)) {
    afc_status status = report("make a folder in", parent);
    free(f->path);
    return status;
  }
  for (int file = 0; file < FILE_COUNT; file++) {
    f->paths[file] = f->path + room * (size_t)(1 + file);
    stpcpy(stpcpy(stpcpy(f->paths[file], f->path), "/"), names[file]);
  }
  return AFC_OK;
}

void folder_remove(folder *f) {
  for (int file = 0; file < FILE_COUNT; file++)
    unlink(f->paths[file]);
  rmdir(f->path);
  free(f->path);
}

afc_status folder_write(const folder *f, folder_file file, const void *bytes, size_t size) {
  FILE *out = fopen(f->paths[file], "wbe");
  bool written = out && fwrite(bytes, 1, size, out) == size;
  return out && fclose(out) == 0 && written ? AFC_OK : report("write", f->paths[file]);
}

afc_status folder_read(const folder *f, folder_file file, binary *contents) {
  struct stat about;
  FILE *in = stat(f->paths[file], &about) == 0 ? fopen(f->paths[file], "rbe") : NULL;
  if (!in)
    return report("read", f->paths[file]);
  size_t size = (size_t)about.st_size;
  contents->bytes = malloc(size + 1);
  contents->size = contents->bytes ? fread(contents->bytes, 1, size, in) : 0;
  afc_status status = !contents->bytes        ? fail_out_of_memory()
                      : contents->size < size ? report("read", f->paths[file])
                                              : AFC_OK;
  fclose(in);
  return status;
}
