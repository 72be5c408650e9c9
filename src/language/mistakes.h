/* Errors that point into a text, and suggestions for names that are unknown. */
#ifndef AFC_LANGUAGE_MISTAKES_H
#define AFC_LANGUAGE_MISTAKES_H

#include <afc/afc.h>

/* Adds to the last error the line of the text, and a mark under its byte `at`. */
void mistake_point_at(const char *text, int at);

typedef struct suggestion {
  const char *unknown, *nearest;
  int unknown_length, nearest_length, distance;
} suggestion;

suggestion suggestion_for(const char *unknown, int length);

/* Takes the name if it is nearer than all before it. */
void suggestion_consider(suggestion *s, const char *name, int length);

#endif
