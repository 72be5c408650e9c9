/* The main function of every test program, and what lasts for one test. */
#include "test.h"

#include <fnmatch.h>
#include <unistd.h>

enum { MAX_TESTS = 128, CHILD_SECONDS = 300 };

afc_context *context;

static test_case tests[MAX_TESTS];
static size_t test_count;

typedef struct cleanup {
  struct cleanup *next;
  void (*undo)(void *);
  void *argument;
} cleanup;
static cleanup *cleanups;

void add_test(test_case test) {
  if (test_count == MAX_TESTS)
    abort();
  tests[test_count++] = test;
}

void at_test_end(void (*undo)(void *), void *argument) {
  cleanup *added = malloc(sizeof *added);
  if (!added)
    abort();
  *added = (cleanup){cleanups, undo, argument};
  cleanups = added;
}

void *temporary(size_t bytes) {
  void *memory = calloc(bytes + 1, 1);
  if (!memory)
    fail_at(HERE, "the test has no memory for %zu bytes", bytes);
  at_test_end(free, memory);
  return memory;
}

const char *format_text(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = NULL;
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0)
    abort();
  at_test_end(free, text);
  return text;
}

void open_context(const char *device) {
  afc_close(context);
  context = afc_open(device);
  if (!context)
    fail_at(HERE, "%s", afc_last_error());
}

void forget_disk_cache(void) {
  int64_t bits = afc_get_option(context, AFC_OPTION_INDEX_BITS);
  set_variable("AFC_CACHE_BYTES", "0");
  open_context(NULL);
  set_option(INDEX_BITS, bits);
}

bool on_gpu(void) { return strcmp(afc_device(context), "cpu") != 0; }

static void start_test(void **state) {
  const test_case *test = *state;
  open_context(NULL);
  set_option(INDEX_BITS, test->index_bits);
  test->run();
}

static int end_test(void **state) {
  (void)state;
  afc_close(context);
  context = NULL;
  describe_case(NULL);
  while (cleanups) {
    cleanup last = *cleanups;
    free(cleanups);
    cleanups = last.next;
    last.undo(last.argument);
  }
  return 0;
}

/* Outside cmocka's runner, so that the child prints nothing of its own. It ends with whatever it
 * left open. */
static int run_as_child(const char *name) {
  setenv("CMOCKA_TEST_ABORT", "1", true);
  alarm(CHILD_SECONDS);
  for (size_t i = 0; i < test_count; i++)
    if (tests[i].is_child && strcmp(tests[i].name, name) == 0) {
      tests[i].run();
      return 0;
    }
  return 1;
}

int main(int argc, char **argv) {
  if (argc == 3 && strcmp(argv[1], "--child") == 0)
    return run_as_child(argv[2]);
  const char *pattern = argc > 1 ? argv[1] : "*";
  struct CMUnitTest chosen[MAX_TESTS];
  size_t count = 0;
  for (size_t i = 0; i < test_count; i++)
    if (!tests[i].is_child && fnmatch(pattern, tests[i].name, 0) == 0)
      chosen[count++] = (struct CMUnitTest){tests[i].name, start_test, NULL, end_test, &tests[i]};
  if (!count)
    print_error("No test matches %s\n", pattern);
  return !count || _cmocka_run_group_tests(argv[0], chosen, count, NULL, NULL) != 0;
}
