#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"

static bool make_room(text *t, size_t count) {
  t->failed = t->failed || vector_reserve(&t->chars, count + 1) != AFC_OK;
  return !t->failed;
}

void text_append(text *t, const char *chars, size_t count) {
  if (!make_room(t, count))
    return;
  memcpy(t->chars.at + t->chars.count, chars, count);
  t->chars.count += count;
  t->chars.at[t->chars.count] = '\0';
}

void text_add(text *t, const char *string) { text_append(t, string, strlen(string)); }

void text_printf(text *t, const char *format, ...) {
  for (size_t room = 128; make_room(t, room);) {
    va_list arguments;
    va_start(arguments, format);
    size_t needed = (size_t)vsnprintf(t->chars.at + t->chars.count, room + 1, format, arguments);
    va_end(arguments);
    if (needed <= room) {
      t->chars.count += needed;
      return;
    }
    room = needed;
  }
}

const char *text_string(const text *t) { return t->chars.count ? t->chars.at : ""; }

afc_status text_status(const text *t) { return t->failed ? fail_out_of_memory() : AFC_OK; }

void text_free(text *t) {
  free(t->chars.at);
  *t = (text){0};
}
