/* Loads and stores whose lanes lie a few elements apart, as the channels of pixels do. Where a
 * compiler would move those one by one, they go through planes, in which lanes lie side by side. */
#ifndef AFC_CPU_GENERATE_INTERLEAVING_H
#define AFC_CPU_GENERATE_INTERLEAVING_H

#include "kernel/emit/emit.h"

/* Compilers interleave up to MAX_WAYS elements, and two rounds of that make a record. */
enum { MAX_WAYS = 4, MAX_RECORD = MAX_WAYS * MAX_WAYS };

/* Whether some access of the kernel would go through planes, which should then stay in the cache.
 */
bool has_planes(const kernel *k, const schedule *s);

/* Whether the access has a stride along the lanes that takes two rounds, and is worth them. */
bool takes_two_rounds(const kernel *k, const schedule *s, const value *access);

/* Writes what splits the strided loads into planes, from which later passes take them. */
void unzip_loads(emitter *e, text *out);

/* For a record of stores that takes two rounds. The next pass puts the elements in planes, and
 * `after` gets what moves them to the pointer lanes<id>, where <id> is the first store's. */
void zip_stores(emitter *e, const value *const *record, int fields, text *after);

#endif
