/* How far one name is from another, for suggesting the one that was meant. */
#ifndef AFC_CORE_SPELLING_H
#define AFC_CORE_SPELLING_H

/* The insertions, deletions, changes and swaps from one to the other. A change of case is free, and
 * only the first 255 bytes count. */
int spelling_distance(const char *a, int a_length, const char *b, int b_length);

#endif
