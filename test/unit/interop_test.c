/* What afc_load, afc_save and afc_print do that a comparison with NumPy cannot show. */
#include "interop/npy_header.h"
#include "unit.h"

#include <sys/stat.h>

static afc_context *context;

static int open_context(void **state) {
  context = afc_open(NULL);
  return context ? enter_new_folder(state) : -1;
}

static int close_context(void **state) {
  afc_close(context);
  return remove_folder(state);
}

static afc_array three_integers(void) {
  return afc_from_host(context, (int32_t[]){1, 2, 3}, AFC_I32, AFC_DIMS(3));
}

static void assert_refused(afc_status status, afc_status expected, const char *cause) {
  assert_int_equal(status, expected);
  if (!strstr(afc_last_error(), cause))
    fail_msg("\"%s\" does not say \"%s\"", afc_last_error(), cause);
}

/* A version 2 file with this dict, padded to a header of `header_bytes`, and 64 bytes of data. */
static afc_array load_dict(const char *dict, int header_bytes) {
  FILE *file = fopen("made.npy", "wb");
  assert_non_null(file);
  int32_t dict_bytes = header_bytes - 12;
  fwrite("\x93NUMPY\2\0", 1, 8, file);
  fwrite(&dict_bytes, 4, 1, file);
  fprintf(file, "%-*s", dict_bytes + 64, dict);
  fclose(file);
  return afc_load(context, "made.npy");
}

#define DICT(shape) "{'descr': '<f4', 'fortran_order': True, 'shape': " shape "}"

static void bad_headers_name_their_fault(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {DICT("(3)"), "malformed"},
      {DICT("(2 3)"), "malformed"},
      {DICT("(2, 3)") " x", "malformed"},
      {"{'descr", "malformed"},
      {DICT("(-1,)"), "negative"},
      {DICT("(9223372036854775808,)"), "overflows"},
      {DICT("(4294967296, 4294967296)"), "more bytes"},
      {DICT("(17,)"), "more bytes"},
      {DICT("(), 'x': 1"), "unknown key"},
      {"{'descr': '<f4', 'shape': ()}", "lacks"},
      {"{'descr': '<f16'}", "dtype"},
      {"{'descr': ''}", "dtype"},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    assert_refused(afc_check(load_dict(cases[i][0], 128)), AFC_ERROR_FILE, cases[i][1]);
}

static void headers_load_up_to_the_limit_with_one_handle(void **state) {
  (void)state;
  assert_int_equal(afc_size(load_dict(DICT("(2, 8)"), NPY_MAX_HEADER_BYTES)), 16);
  assert_int_equal(afc_get_counter(context, AFC_COUNTER_HANDLES), 1);
  assert_refused(afc_check(load_dict(DICT("(2, 8)"), NPY_MAX_HEADER_BYTES + 1)), AFC_ERROR_LIMIT,
                 "65536");
}

static void saving_keeps_links_and_permissions(void **state) {
  (void)state;
  struct stat info;
  mode_t usual = umask(027);
  assert_int_equal(afc_save(afc_zeros(context, AFC_I32, AFC_DIMS(0)), "file.npy"), AFC_OK);
  umask(usual);
  assert_true(stat("file.npy", &info) == 0 && (info.st_mode & 0777) == 0640);

  assert_true(chmod("file.npy", 0604) == 0 && symlink("file.npy", "link.npy") == 0);
  assert_int_equal(afc_save(three_integers(), "link.npy"), AFC_OK);
  assert_true(stat("file.npy", &info) == 0 && (info.st_mode & 0777) == 0604);
  assert_int_equal(afc_size(afc_load(context, "file.npy")), 3);
}

static void only_regular_files_are_used(void **state) {
  (void)state;
  assert_true(mkfifo("pipe", 0600) == 0 && mkdir("folder", 0700) == 0);
  const char *cases[][2] = {{"pipe", "regular"}, {"folder", "regular"}, {"no/file", "no/file"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    assert_refused(afc_check(afc_load(context, cases[i][0])), AFC_ERROR_FILE, cases[i][1]);
    assert_refused(afc_save(three_integers(), cases[i][0]), AFC_ERROR_FILE, cases[i][1]);
  }
}

static void printing_computes_only_what_it_shows(void **state) {
  (void)state;
  afc_array terabytes = afc_arange(context, 0, 1e12, 1, AFC_I64);
  char text[128] = "";
  FILE *out = fmemopen(text, sizeof text, "w");
  assert_int_equal(afc_print(terabytes, out), AFC_OK);
  fclose(out);
  assert_string_equal(text,
                      "[           0            1            2 ... 999999999997 999999999998\n"
                      " 999999999999]\n");
  assert_int_equal(afc_get_counter(context, AFC_COUNTER_LAUNCHES), 1);
  assert_int_equal(afc_get_counter(context, AFC_COUNTER_HANDLES), 1);
  assert_int_equal(afc_get_counter(context, AFC_COUNTER_BYTES_IN_USE), 0);
}

static void a_stream_that_is_full_is_reported(void **state) {
  (void)state;
  char text[4];
  FILE *out = fmemopen(text, sizeof text, "w");
  assert_refused(afc_print(three_integers(), out), AFC_ERROR_FILE, "afc_print: cannot write");
  fclose(out);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, open_context, close_context)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(bad_headers_name_their_fault),
      TEST(headers_load_up_to_the_limit_with_one_handle),
      TEST(saving_keeps_links_and_permissions),
      TEST(only_regular_files_are_used),
      TEST(printing_computes_only_what_it_shows),
      TEST(a_stream_that_is_full_is_reported),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
