/* A growing string. Running out of memory is remembered, so a writer checks once, at the end. */
#ifndef AFC_CORE_TEXT_H
#define AFC_CORE_TEXT_H

#include "core/vector.h"

typedef struct text {
  VECTOR(char) chars;
  bool failed;
} text;

void text_append(text *t, const char *chars, size_t count);
void text_add(text *t, const char *string);
void text_printf(text *t, const char *format, ...) __attribute__((format(printf, 2, 3)));
const char *text_string(const text *t);
afc_status text_status(const text *t);
void text_free(text *t);

#endif
