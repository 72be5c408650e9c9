/* Errors that point into a text, and suggestions for names that are unknown. */
#include "language/scanner.h"

#include <limits.h>
#include <string.h>

#include "core/integers.h"
#include "core/spelling.h"

enum { SHOWN_AROUND = 60 };

void mistake_point_at(const char *text, int at) {
  const char *place = text + at, *start = place;
  int line = 1;
  for (const char *c = text; c < place; c++)
    line += *c == '\n';
  while (start > text && start[-1] != '\n')
    start--;
  int column = (int)(place - start), rest = (int)strcspn(place, "\n");
  int before = (int)min64(column, SHOWN_AROUND), after = (int)min64(rest, SHOWN_AROUND);
  char shown[2 * SHOWN_AROUND + 1];
  snprintf(shown, sizeof shown, "%.*s", before + after, place - before);
  for (char *c = shown; *c; c++) /* a column for each byte, and none that upsets a terminal */
    *c = (char)(*c == '\t' || *c == '\r' ? ' ' : *c < ' ' || *c > '~' ? '?' : *c);
  const char *cut = before < column ? "..." : "";
  error_format("%.640s\n  at line %d, column %d:\n  %s%s%s\n  %*s", error_cause(), line, column + 1,
               cut, shown, after < rest ? "..." : "", (int)strlen(cut) + before + 1, "^");
}

/* Spellings of NumPy and C that are far from afc's. */
suggestion suggestion_for(const char *unknown, int length) {
  static const char *const others[][2] = {
      {"absolute", "abs"},  {"arccos", "acos"},   {"arcsin", "asin"},        {"arctan", "atan"},
      {"arctan2", "atan2"}, {"asarray", "array"}, {"concatenate", "concat"}, {"empty", "zeros"},
      {"identity", "eye"},  {"mod", "remainder"}, {"power", "pow"}};
  int prefix = length > 4 && strncmp(unknown, "afc_", 4) == 0 ? 4 : 0;
  suggestion s = {unknown + prefix, "", length - prefix, 0, INT_MAX};
  for (int i = 0; i < COUNT_OF(others); i++)
    if ((int)strlen(others[i][0]) == length && strncmp(unknown, others[i][0], (size_t)length) == 0)
      return (suggestion){others[i][1], "", (int)strlen(others[i][1]), 0, INT_MAX};
  return s;
}

void suggestion_consider(suggestion *s, const char *name, int length) {
  int distance = spelling_distance(s->unknown, s->unknown_length, name, length);
  if (distance < s->distance && is_near_miss(s->unknown, s->unknown_length, name, length))
    *s = (suggestion){s->unknown, name, s->unknown_length, length, distance};
}

void suggestion_consider_words(suggestion *s, const char *list) {
  for (const char *word = list; *word; word += strspn(word, " ")) {
    int length = (int)strcspn(word, " ");
    suggestion_consider(s, word, length);
    word += length;
  }
}

suggestion_text suggestion_format(const suggestion *s) {
  suggestion_text t = {""};
  if (s->nearest_length)
    snprintf(t.chars, sizeof t.chars, "; did you mean '%.*s'?", (int)min64(s->nearest_length, 60),
             s->nearest);
  return t;
}
