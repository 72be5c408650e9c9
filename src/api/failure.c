/* A failed array is too small for its message, so it holds the number of one in a ring of recent
 * messages. It keeps its status after the ring has moved on. */
#include "api/failure.h"

#include <string.h>

#include "api/context.h"
#include "core/error.h"
#include "core/process.h"

enum { KEPT_MESSAGES = 256 };

static struct {
  uint64_t number;
  char text[ERROR_MESSAGE_BYTES];
} messages[KEPT_MESSAGES];
static uint64_t newest;

afc_array failed_array(afc_status status) {
  process_lock();
  if (newest == 0 || strcmp(messages[newest % KEPT_MESSAGES].text, afc_last_error()) != 0) {
    newest++;
    messages[newest % KEPT_MESSAGES].number = newest;
    snprintf(messages[newest % KEPT_MESSAGES].text, ERROR_MESSAGE_BYTES, "%s", afc_last_error());
  }
  afc_array failed = {{TAG_FAILURE | (uint64_t)status << 8, newest}};
  process_unlock();
  return failed;
}

bool is_failed_array(afc_array a) {
  uint64_t status = a.opaque[0] >> 8;
  return tag_of(a.opaque[0]) == TAG_FAILURE && status != AFC_OK && status <= AFC_ERROR_STALE;
}

afc_status failure_report(afc_array failed) {
  uint64_t number = failed.opaque[1];
  process_lock();
  if (messages[number % KEPT_MESSAGES].number == number)
    error_restore(messages[number % KEPT_MESSAGES].text);
  else
    error_format("the array failed earlier, and %d other failures have displaced its message",
                 KEPT_MESSAGES);
  process_unlock();
  return (afc_status)(failed.opaque[0] >> 8);
}
