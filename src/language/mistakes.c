#include "language/mistakes.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "core/error.h"
#include "core/integers.h"

enum { SHOWN_AROUND = 60, MAX_COMPARED = 32 };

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

/* The insertions, deletions, changes and swaps from one to the other. A change of case is free. */
static int distance_between(const char *a, int a_length, const char *b, int b_length) {
  int steps[MAX_COMPARED + 1][MAX_COMPARED + 1];
  for (int i = 0; i <= a_length; i++)
    for (int j = 0; j <= b_length; j++) {
      int64_t least = i + j;
      if (i && j)
        least = min64(steps[i - 1][j - 1] + (tolower(a[i - 1]) != tolower(b[j - 1])),
                      min64(steps[i - 1][j], steps[i][j - 1]) + 1);
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = min64(least, steps[i - 2][j - 2] + 1);
      steps[i][j] = (int)least;
    }
  return steps[a_length][b_length];
}

/* Spellings of NumPy and C that are far from afc's. */
suggestion suggestion_for(const char *unknown, int length) {
  static const char *const others[][2] = {{"absolute", "abs"},
                                          {"arccos", "acos"},
                                          {"arcsin", "asin"},
                                          {"arctan", "atan"},
                                          {"arctan2", "atan2"},
                                          {"concatenate", "concat"},
                                          {"cumprod", "cumulative_prod"},
                                          {"cumsum", "cumulative_sum"},
                                          {"dot", "matmul"},
                                          {"float32", "f32"},
                                          {"float64", "f64"},
                                          {"int32", "i32"},
                                          {"int64", "i64"},
                                          {"mod", "remainder"},
                                          {"power", "pow"},
                                          {"transpose", "permute_dims"},
                                          {"uint8", "u8"}};
  int prefix = length > 4 && strncmp(unknown, "afc_", 4) == 0 ? 4 : 0;
  suggestion s = {unknown + prefix, "", (int)min64(length - prefix, MAX_COMPARED), 0, INT_MAX};
  for (int i = 0; i < COUNT_OF(others); i++)
    if ((int)strlen(others[i][0]) == length && strncmp(unknown, others[i][0], (size_t)length) == 0)
      return (suggestion){others[i][1], "", (int)strlen(others[i][1]), 0, INT_MAX};
  return s;
}

void suggestion_consider(suggestion *s, const char *name, int length) {
  int distance =
      distance_between(s->unknown, s->unknown_length, name, (int)min64(length, MAX_COMPARED));
  if (distance < s->distance)
    *s = (suggestion){s->unknown, name, s->unknown_length, length, distance};
}
