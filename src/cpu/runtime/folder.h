/* A private temporary folder for the files of one run of the compiler. */
#ifndef AFC_CPU_RUNTIME_FOLDER_H
#define AFC_CPU_RUNTIME_FOLDER_H

#include "kernel/device.h"

typedef enum folder_file { FILE_SOURCE, FILE_OUTPUT, FILE_LOG, FILE_COUNT } folder_file;

typedef struct folder {
  char *path, *paths[FILE_COUNT];
  char *variable; /* sets TMPDIR to it */
  int lock;
} folder;

/* No two folders of a process have the same path: dlopen would take them for the same library. */
afc_status folder_create(folder *f);
void folder_remove(folder *f);

afc_status folder_write(const folder *f, folder_file file, const void *bytes, size_t size);
/* A zero follows the contents. */
afc_status folder_read(const folder *f, folder_file file, binary *contents);

#endif
