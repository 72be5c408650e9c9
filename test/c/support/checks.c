/* Checks on statuses, values, costs and schedules, which report the line of the test. */
#include "test.h"

#include <inttypes.h>

static const char *current_case;

void describe_case(const char *text) { current_case = text; }

void fail_at(place at, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s:%d: ", at.file, at.line);
  if (current_case)
    fprintf(stderr, "%s: ", current_case);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  _fail(at.file, at.line);
  abort();
}

void check_contains(place at, const char *text, const char *part) {
  if (!text || !strstr(text, part))
    fail_at(at, "no \"%s\" in \"%.600s\"", part, text ? text : "NULL");
}

int count_of_text(const char *text, const char *part) {
  int count = 0;
  for (; (text = strstr(text, part)); text++)
    count++;
  return count;
}

void check_status(place at, afc_status status, afc_status expected, const char *cause) {
  if (status != expected)
    fail_at(at, "status %d, not %d: %s", status, expected, status ? afc_last_error() : "success");
  check_contains(at, afc_last_error(), cause);
}

void check_range(place at, const char *what, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most)
    fail_at(at, "%s is %" PRId64 ", not from %" PRId64 " to %" PRId64, what, value, least, most);
}

void check_shape(place at, afc_array a, afc_dims expected) {
  check_status(at, afc_check(a), AFC_OK, "");
  afc_dims shape = afc_shape(a);
  check_range(at, "the rank", shape.count, expected.count, expected.count);
  for (int axis = 0; axis < shape.count; axis++)
    check_range(at, "an extent", shape.at[axis], expected.at[axis], expected.at[axis]);
}

/* ---- Values ---- */

void check_element(place at, int64_t position, long double value, long double expected,
                   double tolerance) {
  if (value != expected && !(isnan(value) && isnan(expected)) &&
      !(fabsl(value - expected) <= tolerance * fmaxl(1, fabsl(expected))))
    fail_at(at, "element %" PRId64 " is %.20Lg, not %.20Lg", position, value, expected);
}

const long double *checked_values(place at, afc_array a, int64_t *count) {
  check_status(at, afc_eval(a), AFC_OK, "");
  *count = afc_size(a);
  if (!*count)
    fail_at(at, "the array has no elements to check");
  return values_of(a);
}

void check_values(place at, afc_array a, afc_dtype dtype, size_t count, const long double *values) {
  int64_t size;
  const long double *found = checked_values(at, a, &size);
  if (afc_dtype_of(a) != dtype)
    fail_at(at, "the dtype is %s, not %s", afc_dtype_name(afc_dtype_of(a)), afc_dtype_name(dtype));
  check_range(at, "the size", size, (int64_t)count, (int64_t)count);
  for (int64_t i = 0; i < size; i++)
    check_element(at, i, found[i], values[i], 0);
}

/* ---- Costs ---- */

cost start_cost(void) {
  assert_ok(afc_trim(context));
  return cost_since((cost){0});
}

cost cost_since(cost start) {
  return (cost){counter(LAUNCHES) - start.launches, counter(COMPILES) - start.compiles,
                counter(BYTES_PEAK) - start.bytes};
}

cost cost_of_many(place at, size_t count, const afc_array *arrays) {
  cost start = start_cost();
  check_status(at, afc_eval_many(count, arrays), AFC_OK, "");
  return cost_since(start);
}

void check_fused(place at, size_t count, const afc_array *arrays) {
  cost spent = cost_of_many(at, count, arrays);
  int64_t bytes = 0;
  for (size_t i = 0; i < count; i++)
    bytes += bytes_of(arrays[i]);
  check_range(at, "the number of launches", spent.launches, 1, 1);
  check_range(at, "the number of new bytes", spent.bytes, bytes, bytes);
}

/* ---- Schedules ---- */

const char *explanation(afc_array a, const char *target) {
  char *text = NULL;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  afc_status status = afc_explain(a, target, out);
  fclose(out);
  at_test_end(free, text);
  assert_ok(status);
  return text;
}

void check_schedule(place at, const char *explained, const char *schedule) {
  check_contains(at, explained, "  schedule: ");
  const char *start = strstr(explained, "  schedule: ");
  const char *line = format_text("%.*s", (int)strcspn(start, "\n"), start);
  check_contains(at, line, format_text("schedule: %.*s", (int)strcspn(schedule, " "), schedule));
  if (!strstr(line, "split") != !strstr(schedule, "split"))
    fail_at(at, "\"%s\" is not %s", line, schedule);
}
