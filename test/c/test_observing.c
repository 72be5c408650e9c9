/* The error handler and the profile. */
#include "support/expressions.h"

#include <pthread.h>

/* ---- The handler ---- */

static struct heard {
  int count;
  afc_status status;
  char message[1024];
} heard;

static void listen(afc_status status, const char *message, void *data) {
  struct heard *h = data;
  h->count++;
  h->status = status;
  snprintf(h->message, sizeof h->message, "%s", message);
}

static void stop_listening(void *unused) { afc_set_error_handler(NULL, unused); }

static void start_listening(void) {
  heard.count = 0;
  afc_set_error_handler(listen, &heard);
  at_test_end(stop_listening, NULL);
}

#define HEARS(call, expected, function)                                       \
  do {                                                                        \
    describe_case(#call);                                                     \
    heard.count = 0;                                                          \
    (void)(call);                                                             \
    assert_between(heard.count, 1, 1);                                        \
    assert_between(heard.status, AFC_ERROR_##expected, AFC_ERROR_##expected); \
    assert_string_equal(heard.message, afc_last_error());                     \
    assert_ptr_equal(strstr(heard.message, function ": "), heard.message);    \
  } while (0)

TEST(a_failure_is_heard_once_where_it_happens) {
  start_listening();
  afc_array x = I32(1, 2), failed;
  HEARS(failed = afc_add(x, I32(1, 2, 3)), SHAPE, "afc_add");
  afc_scope scope = afc_scope_begin(context);
  assert_fails(afc_eval(afc_scope_return(scope, afc_expr("x: x", AFC_ARRAYS(afc_sqrt(failed))))),
               SHAPE, "afc_add");
  assert_fails(afc_unique(failed).counts, SHAPE, "afc_add");
  assert_int_equal(afc_size(failed), -1);
  assert_int_equal(heard.count, 1);
  HEARS(afc_add(x, I32(1, 2, 3)), SHAPE, "afc_add");
  afc_set_error_handler(NULL, NULL);
  assert_fails(afc_index(x, 2, 0), ARGUMENT, "index 2");
  assert_int_equal(heard.count, 1);
}

TEST(every_kind_of_function_reports) {
  start_listening();
  afc_array x = I32(1, 2), none = {0};
  HEARS(afc_top_k(x, 3, 0, false), ARGUMENT, "afc_top_k");
  HEARS(afc_expr("x: sqrt(x[0:1] + x[None, 5])", AFC_ARRAYS(x)), ARGUMENT, "afc_expr");
  HEARS(afc_expr("x: exp(x & 0.5)", AFC_ARRAYS(x)), DTYPE, "afc_expr");
  HEARS(afc_expr(": 1 +", 0, NULL), ARGUMENT, "afc_expr");
  HEARS(afc_astype(afc_int(300), AFC_U8), DTYPE, "afc_astype");
  HEARS(afc_eval_many(AFC_ARRAYS(afc_map("x: a", AFC_I32, AFC_ARRAYS(x)),
                                 afc_map("x: b", AFC_I32, AFC_ARRAYS(total(x))))),
        COMPILE, "afc_eval_many");
  HEARS(afc_open("tpu"), ARGUMENT, "afc_open");
  HEARS(afc_scope_end(afc_scope_begin(NULL)), ARGUMENT, "afc_scope_begin");
  HEARS(afc_scope_end((afc_scope){0}), HANDLE, "afc_scope_end");
  HEARS(afc_replace(NULL, x), ARGUMENT, "afc_replace");
  HEARS(afc_shape(none), HANDLE, "afc_shape");
  HEARS(afc_context_of(none), HANDLE, "afc_context_of");
  HEARS(afc_device(NULL), ARGUMENT, "afc_device");
  HEARS(afc_get_counter(context, 99), ARGUMENT, "afc_get_counter");
  HEARS(afc_get_option(context, 99), ARGUMENT, "afc_get_option");
  HEARS(afc_set_option(context, AFC_OPTION_THREADS, -1), ARGUMENT, "afc_set_option");
  HEARS(afc_timer_stop(context, NULL), ARGUMENT, "afc_timer_stop");
  HEARS(afc_profile_stop(context, stdout), ARGUMENT, "afc_profile_stop");
  HEARS(afc_to_host(x, NULL, 1), ARGUMENT, "afc_to_host");
  HEARS(afc_save(x, "/no/such/folder.npy"), FILE, "afc_save");
  HEARS(afc_eval_into(x, x), ARGUMENT, "afc_eval_into");
  HEARS(afc_data(afc_flip(guarded(x), AFC_ALL_AXES)), ARGUMENT, "afc_data");
}

static void *fail_elsewhere(void *unused) {
  afc_check((afc_array){0});
  return unused;
}

TEST(other_threads_and_failures_that_afc_works_round_are_not_heard) {
  start_listening();
  pthread_t thread;
  pthread_create(&thread, NULL, fail_elsewhere, NULL);
  pthread_join(thread, NULL);
  set_variable("AFC_DEVICE", NULL);
  open_context(NULL); /* which may find no GPU */
  set_option(MEMORY_LIMIT, MIB);
  afc_array held = count_to(MIB / 8, AFC_I32);
  FOR_PASSES (i, 600)
    assert_ok(afc_replace(&held, plus(held, 1)));
  assert_int_equal(heard.count, 0);
}

TEST(a_message_names_the_operand_and_what_would_do) {
  afc_array x = F32(1, 2), gone = I32(1);
  afc_release(gone);
  assert_fails(afc_where(x, x, gone), HANDLE, "operand 3: the handle was released");
  assert_fails(afc_where(x, afc_int(1), F32(1, 2, 3)), SHAPE,
               "operands 1 and 3: shapes (2,) and (3,)");
  assert_fails(afc_add(x, F32(1, 2, 3)), SHAPE, "along axis -1 they have 2 and 3");
  assert_fails(afc_bitwise_and(I32(1), x), DTYPE, "operand 2 is f32");
  assert_fails(afc_sum(x, AFC_DIMS(1), false), ARGUMENT, "from -1 to 0");
  assert_fails(plus(ARRAY(AFC_U8, 1), 300), DTYPE, "holds 0 to 255");
}

/* ---- The profile ---- */

static const char *stop_profile(void) {
  const char *path = scratch_path("profile");
  FILE *file = fopen(path, "w");
  assert_ok(afc_profile_stop(context, file));
  fclose(file);
  return read_file(path);
}

typedef struct row {
  double milliseconds, each, rate;
  long launches;
  const char *text;
} row;

static row row_with(const char *table, const char *part) {
  assert_contains(table, part);
  const char *line = strstr(table, part);
  while (line[-1] != '\n')
    line--;
  char *at;
  row r = {strtod(line, &at), .text = format_text("%.*s", (int)strcspn(line, "\n"), line)};
  r.launches = strtol(at, &at, 10);
  r.each = strtod(at, &at);
  r.rate = strtod(at, &at);
  return r;
}

TEST(a_profile_lists_kernels_by_their_time) {
  afc_array x = samples(AFC_I32, 1, AFC_DIMS(1000, 1000)), small = I32(1, 2),
            window = guarded(small);
  evaluated(afc_square(small));
  assert_ok(afc_profile_start(context));
  cost start = start_cost();
  FOR_PASSES (i, 3)
    evaluated(
        afc_subtract(afc_matrix_transpose(x), afc_max(times(times(x, 2), 3), AFC_ALL_AXES, false)));
  FOR_PASSES (i, 1500) /* more than it leaves unread */
    assert_ok(afc_eval_into(window, afc_negative(window)));
  const char *table = stop_profile();
  assert_contains(table, format_text(" %d launches took", (int)cost_since(start).launches));
  assert_null(strstr(table, "square"));
  assert_contains(row_with(table, "multiply x2, max").text, "a reduction cannot share the loops");
  assert_int_equal(row_with(table, "written to a window").launches, 1500);
  row result = row_with(table, "view, subtract");
  assert_contains(result.text, "i32(1000, 1000)");
  assert_contains(result.text, "it was asked for");
  assert_int_equal(result.launches, 3);
  double bytes = 8e6 + 4,
         each = result.each * 1e-6; /* rounded to 0.1 us, and the rate to 0.1 GB/s */
  assert_true((result.rate - 0.05) * 1e9 * (each - 5e-8) <= bytes &&
              bytes <= (result.rate + 0.05) * 1e9 * (each + 5e-8));
  double last = INFINITY;
  for (const char *line = strstr(table, "because\n") + 8; *line != 'p';
       line = strchr(line, '\n') + 1) {
    assert_true(strtod(line, NULL) <= last);
    last = strtod(line, NULL);
  }
  assert_contains(table, "ms for 2 plans\ncompiling");
  assert_fails(afc_profile_stop(context, stdout), ARGUMENT, "afc_profile_start");
}

TEST(library_calls_are_in_it) {
  afc_array a = evaluated(afc_eye(context, 64, 64, AFC_F64));
  assert_ok(afc_profile_start(context));
  evaluated(afc_matmul(a, a));
  if (!on_standin())
    assert_ok(afc_cholesky(a));
  const char *table = stop_profile();
  assert_int_equal(row_with(table, "BLAS product").launches, 1);
  assert_true(on_standin() || row_with(table, " cholesky").launches == 1);
}

TEST(a_profile_that_cannot_be_written_goes_on) {
  assert_ok(afc_profile_start(context));
  evaluated(plus(I32(1), 1));
  FILE *full = fopen("/dev/full", "w");
  assert_fails(afc_profile_stop(context, NULL), ARGUMENT, "NULL");
  assert_fails(afc_profile_stop(context, full), FILE, "No space");
  fclose(full);
  assert_contains(stop_profile(), " 1 launches");
  assert_ok(afc_profile_start(context)); /* and closing ends one */
  evaluated(plus(I32(1), 1));
}

CHILD(launch_three_times) {
  open_context(NULL);
  evaluated(plus(I32(1), 1));
  assert_ok(afc_profile_start(context));
  evaluated(plus(I32(1), 1));
  assert_ok(afc_profile_stop(context, stdout));
  evaluated(plus(I32(1), 1));
  afc_close(context);
}

TEST(the_log_has_a_profile_of_its_own) {
  set_variable("AFC_LOG", "profile");
  const char *tables = run_child(launch_three_times);
  assert_contains(tables, ": 1 launches took");
  assert_contains(tables, ": 3 launches took");
}
