/* Temporary files and folders that a process leaves behind if it is killed. Each is locked while it
 * is in use, so any process can tell which are abandoned. */
#ifndef AFC_CORE_LEFTOVERS_H
#define AFC_CORE_LEFTOVERS_H

#include <stdbool.h>
#include <stdint.h>

/* For their names: some shared file systems do not show one machine's locks to another. */
uint32_t leftover_machine(void);

/* Locks what was just created, until `file` is closed. False if it was taken for abandoned first.
 */
bool leftover_claim(int file, int folder, const char *name);

/* Opens and locks one of the user's own that is abandoned, for the caller to remove; or gives -1.
 */
int leftover_take(int folder, const char *name);

#endif
