#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local const char *current_function = "afc";
static _Thread_local char last_error[ERROR_MESSAGE_BYTES];

void error_enter(const char *function) { current_function = function; }

const char *error_function(void) { return current_function; }

void error_format(const char *format, ...) {
  char message[ERROR_MESSAGE_BYTES]; /* the arguments may point into last_error */
  int prefix = snprintf(message, sizeof message, "%s: ", current_function);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message + prefix, sizeof message - (size_t)prefix, format, arguments);
  va_end(arguments);
  error_restore(message);
}

void error_restore(const char *message) { snprintf(last_error, sizeof last_error, "%s", message); }

const char *afc_last_error(void) { return last_error; }
