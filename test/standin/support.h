/* Helpers that the stand-in's driver and its NVRTC share. */
#ifndef AFC_TEST_STANDIN_SUPPORT_H
#define AFC_TEST_STANDIN_SUPPORT_H

#include <limits.h>
#include <stddef.h>

/* The value of a STANDIN_ variable. */
long standin_setting(const char *name, long fallback);
/* Counts a call against the plan of standin_fail: the error to return, or 0. */
int standin_planned_error(const char *function);

/* Reports something that is undefined on a GPU, or a fault of the stand-in itself, and aborts. */
_Noreturn void standin_abort(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* malloc that never gives NULL. */
void *standin_allocate(size_t bytes);

/* Writes a new file in $TMPDIR and gives its name. */
void standin_write_temporary(char path[PATH_MAX], const void *data, size_t bytes);
void standin_remove_temporary(const char *path); /* unless STANDIN_KEEP is set */

#endif
