/* cmocka, after the headers that it needs, and a fixture for tests that write files. */
#ifndef AFC_TEST_UNIT_H
#define AFC_TEST_UNIT_H

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static inline int enter_new_folder(void **state) {
  static char folder[32];
  *state = mkdtemp(strcpy(folder, "/tmp/afc-unit-XXXXXX"));
  return *state ? chdir(folder) : -1;
}

static inline int remove_item(const char *path, const struct stat *info, int type, struct FTW *at) {
  (void)info, (void)type, (void)at;
  return remove(path);
}

static inline int remove_folder(void **state) {
  return chdir("/") || nftw(*state, remove_item, 8, FTW_DEPTH | FTW_PHYS);
}

#endif
