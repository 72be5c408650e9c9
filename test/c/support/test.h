/* What every test program includes: ways to declare tests, make arrays and check them.
 *
 * A test starts with `context` newly opened on the device that AFC_DEVICE names. A program runs all
 * its tests, or those that match the shell pattern given as its argument. */
#ifndef AFC_TEST_H
#define AFC_TEST_H

#include <afc/afc.h>

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
/* Runs the next statement with `item` pointing at each element of an array. */
#define FOR_EACH(item, array) \
  for (__typeof__(&(array)[0]) item = (array); item < (array) + COUNT_OF(array); item++)

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* ---- Declaring tests (runner.c) ---- */

extern afc_context *context;

typedef struct test_case {
  const char *name;
  void (*run)(void);
  int index_bits;
  bool is_child;
} test_case;
void add_test(test_case test);

#define DECLARE_TEST(function, registration)                                      \
  static void function(void);                                                     \
  __attribute__((constructor)) static void add_##function(void) { registration; } \
  static void function(void)
#define TEST(name) DECLARE_TEST(name, add_test((test_case){#name, name, 0, false}))
#define TEST_AT_BOTH_WIDTHS(name)                                         \
  DECLARE_TEST(name, add_test((test_case){#name "/32", name, 32, false}); \
               add_test((test_case){#name "/64", name, 64, false}))
/* The body of a new process, with no context open, for run_child. */
#define CHILD(name) DECLARE_TEST(name, add_test((test_case){#name, name, 0, true}))

/* Calls `undo` when the test ends, after its context has closed; the latest first. */
void at_test_end(void (*undo)(void *), void *argument);
/* Zeroed memory that lasts until the test ends. */
void *temporary(size_t bytes);
const char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Names the row of a table in the failures that follow. */
void describe_case(const char *text);

void open_context(const char *device); /* replaces `context` */
/* Reopens `context` with no disk cache, keeping its index width. */
void forget_disk_cache(void);

bool on_gpu(void); /* a real one or the stand-in */
static inline bool on_standin(void) { return strstr(afc_description(context), "stand-in"); }
#define require_gpu() \
  do {                \
    if (!on_gpu())    \
      skip();         \
  } while (0)

/* Runs the next statement `count` times, each in a scope of its own. */
#define FOR_PASSES(i, count)                                             \
  for (int64_t i = 0; i < (count); i++)                                  \
    for (afc_scope pass = afc_scope_begin(context), *open = &pass; open; \
         afc_scope_end(pass), open = NULL)

/* ---- The process and its surroundings (process.c) ---- */

/* Sets an environment variable until the test ends; NULL unsets it. */
void set_variable(const char *name, const char *value);
/* A path in a folder that is removed when the test ends. */
const char *scratch_path(const char *name);
const char *write_file(const char *name, const char *text); /* executable, at scratch_path(name) */
const char *read_file(const char *path);
int count_of_files(const char *folder);
/* Sets AFC_CC to a script that runs the shell `commands` and then the usual compiler. */
void wrap_compiler(const char *name, const char *commands);

typedef struct process {
  pid_t id;
  const char *output_path;
} process;
process start_program(const char *const *arguments);
process start_child(const char *name);
/* Waits for the process, checks its exit status, and gives all that it printed. */
const char *finish(process started, int exit_status);
#define run_child(name) ((void)name, finish(start_child(#name), 0))

/* ---- Making arrays (arrays.c) ---- */

/* Stores `count` numbers, which the dtype must hold exactly, as a vector. */
afc_array array_of(afc_dtype dtype, size_t count, const long double *values);
#define NUMBERS(...) COUNT_OF(((long double[]){__VA_ARGS__})), ((const long double[]){__VA_ARGS__})
#define ARRAY(dtype, ...) array_of(dtype, NUMBERS(__VA_ARGS__))
#define I32(...) ARRAY(AFC_I32, __VA_ARGS__)
#define F32(...) ARRAY(AFC_F32, __VA_ARGS__)
#define RESHAPE(a, ...) afc_reshape(a, AFC_DIMS(__VA_ARGS__))
#define SLICE(a, ...) afc_slice(a, AFC_RANGES(__VA_ARGS__))

/* Scrambled integers from 0 to 127, which every dtype but bool holds. */
double sample(int seed, int64_t position);
afc_array samples(afc_dtype dtype, int seed, afc_dims shape); /* stored */

afc_array count_to(int64_t stop, afc_dtype dtype); /* pending: 0, 1, ... */
afc_array evaluated(afc_array a);
/* The elements, converted on the host. They last until the test ends. */
const long double *values_of(afc_array a);

/* ---- Checks (checks.c) ---- */

typedef struct place {
  const char *file;
  int line;
} place;
#define HERE ((place){__FILE__, __LINE__})
_Noreturn void fail_at(place at, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline afc_status same_status(afc_status status) { return status; }
#define status_of(result)                \
  _Generic((result), afc_array           \
           : afc_check, afc_function     \
           : afc_function_check, default \
           : same_status)(result)

void check_status(place at, afc_status status, afc_status expected, const char *cause);
/* These take a status or an array. `cause` must be part of the message. */
#define assert_ok(result) check_status(HERE, status_of(result), AFC_OK, "")
#define assert_fails(result, status, cause) \
  check_status(HERE, status_of(result), AFC_ERROR_##status, cause)

void check_contains(place at, const char *text, const char *part);
#define assert_contains(text, part) check_contains(HERE, text, part)
int count_of_text(const char *text, const char *part);

void check_range(place at, const char *what, int64_t value, int64_t least, int64_t most);
#define assert_between(value, least, most) check_range(HERE, #value, value, least, most)
#define counter(name) afc_get_counter(context, AFC_COUNTER_##name)
#define assert_counter(name, value) check_range(HERE, #name, counter(name), value, value)
#define set_option(name, value) assert_ok(afc_set_option(context, AFC_OPTION_##name, value))

void check_shape(place at, afc_array a, afc_dims expected);
#define assert_shape(a, ...) check_shape(HERE, a, AFC_DIMS(__VA_ARGS__))

/* NaN equals NaN. The tolerance is relative, or absolute for numbers below 1. */
void check_element(place at, int64_t position, long double value, long double expected,
                   double tolerance);
const long double *checked_values(place at, afc_array a, int64_t *count);
void check_values(place at, afc_array a, afc_dtype dtype, size_t count, const long double *values);
#define assert_array(a, dtype, ...) check_values(HERE, a, dtype, NUMBERS(__VA_ARGS__))
#define assert_i32(a, ...) assert_array(a, AFC_I32, __VA_ARGS__)
#define assert_i64(a, ...) assert_array(a, AFC_I64, __VA_ARGS__)
#define assert_f32(a, ...) assert_array(a, AFC_F32, __VA_ARGS__)

/* Compares each element with `expected`, an expression of its row-major position `i`. */
#define assert_each_near(a, tolerance, expected)                           \
  do {                                                                     \
    int64_t element_count;                                                 \
    const long double *elements = checked_values(HERE, a, &element_count); \
    for (int64_t i = 0; i < element_count; i++)                            \
      check_element(HERE, i, elements[i], expected, tolerance);            \
  } while (0)
#define assert_each(a, expected) assert_each_near(a, 0, expected)

/* What evaluating some arrays took: kernels run and compiled, and the rise of the peak in bytes. */
typedef struct cost {
  int64_t launches, compiles, bytes;
} cost;
cost start_cost(void);
cost cost_since(cost start);
cost cost_of_many(place at, size_t count, const afc_array *arrays);
#define cost_of(...) cost_of_many(HERE, AFC_ARRAYS(__VA_ARGS__))
int64_t bytes_of(afc_array a);

/* Evaluating these together is one launch, with no buffer but their own. */
void check_fused(place at, size_t count, const afc_array *arrays);
#define assert_fused(...) check_fused(HERE, AFC_ARRAYS(__VA_ARGS__))

const char *explanation(afc_array a, const char *target);
/* `schedule` is a word of afc_explain, followed by " split" if the reduction must be split. */
void check_schedule(place at, const char *explained, const char *schedule);
#define assert_schedule(a, schedule) check_schedule(HERE, explanation(a, NULL), schedule)

/* ---- The caller's memory (memory.c) ---- */

/* Memory on the context's device, until the test ends. A step past its end meets a guard page, ASan
 * or compute-sanitizer. Reading and writing wait for the context first. */
void *device_memory(size_t bytes);
void copy_memory(void *to, const void *from, size_t bytes);
/* A writable dense window on new device_memory, which starts with the values of `a`. */
afc_array guarded(afc_array a);
/* Evaluates `a` into such a window, and gives the window. */
afc_array written(afc_array a);

#endif
