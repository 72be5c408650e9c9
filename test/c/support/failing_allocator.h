/* Stands between the static library and libc's allocation functions (the linker's --wrap), to make
 * one of them fail and to count what is live. */
#ifndef AFC_TEST_FAILING_ALLOCATOR_H
#define AFC_TEST_FAILING_ALLOCATOR_H

#include <stdbool.h>

void fail_allocation(long nth); /* 1 is the next; 0 is none */
bool allocation_has_failed(void);
/* The blocks and mappings made since the first call of fail_allocation, and not yet freed. */
long live_allocations(void);

#endif
