#include "kernel/diagnostics.h"

#include <string.h>

#include "core/integers.h"

const char *past_warnings(const char *log) {
  static const char *const marks[] = {"error: ", "error #", "error   : ", "fatal   : "};
  const char *error = NULL, *warning = strstr(log, "warning");
  for (int i = 0; i < COUNT_OF(marks); i++) {
    const char *found = strstr(log, marks[i]);
    error = found && (!error || found < error) ? found : error;
  }
  if (!error || !warning || warning > error)
    return log;
  const char *line_end = memrchr(log, '\n', (size_t)(error - log));
  return line_end ? line_end + 1 : log;
}
