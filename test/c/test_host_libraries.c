/* OpenBLAS and FFTW beside a host program that uses them too, forks, or caps its address space.
 * The tests whose names begin with "openblas" also run against Debian's other builds of it.
 *
 * What a process has loaded stays, so most of them work in a new one. */
#include "support/expressions.h"

#include <dlfcn.h>
#include <fenv.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77, PATIENCE_SECONDS = 120 };

static bool uses_build(const char *name) {
  const char *folder = getenv("TEST_OPENBLAS_FOLDER");
  return folder && strcmp(basename(folder), name) == 0;
}

__attribute__((constructor)) static void skip_unless_unpacked(void) {
  const char *folder = getenv("TEST_OPENBLAS_FOLDER");
  char path[4096];
  snprintf(path, sizeof path, "%s/libopenblas.so.0", folder ? folder : "");
  if (folder && access(path, R_OK) != 0)
    exit(SKIPPED);
}

/* afc refuses the build with 64-bit integers. */
#define require_lapack()  \
  do {                    \
    if (uses_build("64")) \
      skip();             \
  } while (0)

static void start(int threads) {
  alarm(PATIENCE_SECONDS);
  open_context("cpu");
  set_option(THREADS, threads);
}

static void *host_function(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
  assert_non_null(handle);
  void *function = dlsym(handle, name);
  assert_non_null(function);
  return function;
}
#define OPENBLAS(type, name) ((type)host_function("libopenblas.so.0", "openblas_" name))

/* Sums of these round, so their order shows in the bits. */
static afc_array fractions(afc_dtype dtype, afc_dims shape) {
  return evaluated(afc_divide(samples(dtype, 1, shape), afc_int(127)));
}

static afc_array invertible(int64_t count, int64_t side) {
  return evaluated(afc_add(fractions(AFC_F64, AFC_DIMS(count, side, side)),
                           times(afc_eye(context, side, side, AFC_F64), side)));
}

static uint64_t hash_of(afc_array a) {
  assert_ok(a);
  size_t bytes = (size_t)bytes_of(a);
  uint32_t *words = malloc(bytes);
  assert_ok(afc_to_host(a, words, bytes));
  uint64_t hash = 0;
  for (size_t i = 0; i < bytes / sizeof *words; i++)
    hash = (hash ^ words[i]) * 0x100000001b3;
  free(words);
  afc_release(a);
  return hash;
}

/* Another thread of the host, which does one thing over and over. */
static struct {
  pthread_t thread;
  void (*action)(void);
  atomic_int rounds;
  atomic_bool must_stop;
} neighbour;

static void *repeat_action(void *unused) {
  for (; !neighbour.must_stop; neighbour.rounds++)
    neighbour.action();
  return unused;
}

static void start_neighbour(void (*action)(void)) {
  neighbour.action = action;
  assert_int_equal(pthread_create(&neighbour.thread, NULL, repeat_action, NULL), 0);
  while (!neighbour.rounds)
    usleep(100);
}

static void stop_neighbour(void) {
  neighbour.must_stop = true;
  pthread_join(neighbour.thread, NULL);
}

static const char *build_library(const char *name, const char *text) {
  const char *command[] = {"cc", "-shared",          "-fPIC", write_file("library.c", text),
                           "-o", scratch_path(name), NULL};
  finish(start_program(command), 0);
  return scratch_path(name);
}

/* ---- The builds of OpenBLAS ---- */

TEST(openblas_of_any_build_multiplies) {
  afc_array a = samples(AFC_F64, 1, AFC_DIMS(70, 70));
  const long double *expected = values_of(contract(afc_sum, afc_multiply, a, a));
  assert_each(afc_matmul(a, a), expected[i]);
  assert_contains(explanation(afc_matmul(a, a), NULL), uses_build("64") ? "contraction" : "BLAS");
  if (uses_build("64"))
    assert_fails(afc_inv(a), DEVICE, "64-bit integers");
}

TEST(openblas_gives_many_threads_the_answers_of_one) {
  require_lapack();
  afc_array a = invertible(20000, 12), b = fractions(AFC_F64, AFC_DIMS(20000, 12, 1));
  set_option(THREADS, 1);
  uint64_t expected = hash_of(afc_solve(a, b));
  set_option(THREADS, 8);
  for (int round = 0; round < 12; round++)
    assert_int_equal(hash_of(afc_solve(a, b)), expected);
}

CHILD(multiply_on_many_threads) {
  start(8);
  afc_array a = invertible(1, 200);
  assert_ok(afc_eval(afc_matmul(a, a)));
}

/* The real one goes wrong only if two cores meet within nanoseconds. This stand-in counts its
 * callers. The loader chooses its dgemm_ by running code, as it would with target_clones. */
TEST(a_serial_blas_has_one_caller_at_a_time) {
  build_library("libopenblas.so.0",
                "#include <stdio.h>\n#include <unistd.h>\n"
                "static _Atomic int callers;\n"
                "static void count(void) { printf(\"%d\", ++callers); usleep(5000); callers--; }\n"
                "__attribute__((used)) static void pad(void) { __asm__(\".skip 200000\"); }\n"
                "static void (*choose(void))(void) { return count; }\n"
                "__attribute__((used)) static void more(void) { __asm__(\".skip 200000\"); }\n"
                "static void chosen(void) __attribute__((ifunc(\"choose\")));\n"
                "void dgemm_(void) { chosen(); }\n"
                "int sgemm_, cgemm_, zgemm_, ssyrk_, dsyrk_, csyrk_, zsyrk_;\n"
                "int openblas_get_parallel(void) { return 0; }\n"
                "const char *openblas_get_config(void) { return \"SINGLE_THREADED\"; }\n");
  set_variable("LD_LIBRARY_PATH",
               format_text("%s:%s", scratch_path(""), getenv("LD_LIBRARY_PATH") ?: "/"));
  assert_string_equal(run_child(multiply_on_many_threads), "11111111");
}

CHILD(multiply_verbosely) {
  dup2(STDOUT_FILENO, STDERR_FILENO);
  start(1);
  afc_array a = invertible(1, 200);
  assert_ok(afc_eval(afc_matmul(a, a)));
}

TEST(the_processors_instructions_choose_the_kernels) {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2"))
    skip();
  set_variable("OPENBLAS_VERBOSE", "2");
  const char *best = __builtin_cpu_supports("avx512vl") ? "SkylakeX" : "Haswell";
  assert_non_null(strstr(run_child(multiply_verbosely), best));
  set_variable("OPENBLAS_CORETYPE", "Nehalem");
  assert_non_null(strstr(run_child(multiply_verbosely), "Nehalem"));
#else
  skip();
#endif
}

/* ---- The host's use of OpenBLAS and OpenMP ---- */

static void print_bits_of_linear_algebra(int rounds) {
  afc_array a = invertible(1, 200);
  uint64_t first = 0;
  FOR_PASSES (round, rounds) {
    uint64_t hash = hash_of(afc_matmul(a, a)) ^ hash_of(afc_inv(a)) ^ hash_of(afc_eigh(a).values);
    first = round ? first : hash;
    assert_int_equal(hash, first);
  }
  printf("%llx\n", (unsigned long long)first);
}

CHILD(compute_alone) {
  start(2);
  print_bits_of_linear_algebra(1);
}

static void (*set_blas_threads)(int);
static void change_blas_threads(void) {
  set_blas_threads(1 + neighbour.rounds % 3);
  usleep(100);
}

CHILD(compute_while_the_threads_change) {
  start(2);
  fesetround(FE_UPWARD); /* the threads that the host's library starts inherit it */
  (set_blas_threads = OPENBLAS(void (*)(int), "set_num_threads"))(3);
  fesetround(FE_TONEAREST);
  start_neighbour(change_blas_threads);
  print_bits_of_linear_algebra(4);
  stop_neighbour();
}

TEST(openblas_settings_of_the_host_change_no_bit) {
  require_lapack();
  const char *alone = run_child(compute_alone);
  set_variable("OMP_NUM_THREADS", "3");
  assert_string_equal(run_child(compute_while_the_threads_change), alone);
}

static int (*blas_threads)(void), host_blas_threads;
static void check_blas_threads(void) {
  assert_int_equal(blas_threads(), host_blas_threads);
  usleep(100);
}

CHILD(watch_the_settings) {
  start(2);
  OPENBLAS(void (*)(int), "set_num_threads")(3);
  host_blas_threads = (blas_threads = OPENBLAS(int (*)(void), "get_num_threads"))();
  ((void (*)(int))host_function("libgomp.so.1", "omp_set_num_threads"))(5);
  start_neighbour(check_blas_threads);
  print_bits_of_linear_algebra(1);
  stop_neighbour();
  check_blas_threads();
  assert_int_equal(((int (*)(void))host_function("libgomp.so.1", "omp_get_max_threads"))(), 5);
}

CHILD(watch_the_cores) {
  cpu_set_t before, after;
  start(2);
  assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
  print_bits_of_linear_algebra(1);
  assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
  assert_true(CPU_EQUAL(&before, &after));
}

TEST(openblas_and_openmp_keep_the_settings_of_the_host) {
  require_lapack();
  run_child(watch_the_settings);
  set_variable("OMP_PROC_BIND", "true");
  run_child(watch_the_cores);
}

CHILD(compute_beside_another_blas) {
  start(2);
  host_function(getenv("TEST_OTHER_BLAS"), "dsymv_");
  print_bits_of_linear_algebra(1);
}

/* LAPACK's eigenvalues call this function, and would find the host's first. */
TEST(openblas_does_not_call_another_blas_of_the_host) {
  require_lapack();
  set_variable("TEST_OTHER_BLAS", build_library("blas.so", "void dsymv_(void) {}\n"));
  assert_string_equal(run_child(compute_beside_another_blas), run_child(compute_alone));
}

/* ---- fork ---- */

static afc_context *other_context;
static afc_array other_matrix;

static void invert_in_the_other_context(void) {
  afc_array inverse = afc_inv(other_matrix);
  assert_ok(inverse);
  afc_release(inverse);
}

CHILD(fork_beside_inverses) {
  start(2);
  other_matrix = invertible(1, 150);
  other_context = context;
  context = NULL;
  start(2);
  afc_array a = invertible(1, 150);
  uint64_t expected = hash_of(afc_inv(a));
  start_neighbour(invert_in_the_other_context);
  for (int round = 0; round < 12; round++) {
    pid_t child = fork();
    if (child == 0) {
      alarm(PATIENCE_SECONDS);
      _exit(hash_of(afc_inv(a)) != expected);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
  }
  stop_neighbour();
  assert_int_equal(hash_of(afc_inv(other_matrix)), expected);
  afc_close(other_context);
}

TEST(openblas_goes_on_in_both_processes_after_a_fork) {
  require_lapack();
  run_child(fork_beside_inverses);
}

static ssize_t await_the_neighbour(void *cookie, const char *text, size_t bytes) {
  (void)cookie, (void)text;
  for (int end = neighbour.rounds + 2; neighbour.rounds < end;)
    usleep(100);
  return (ssize_t)bytes;
}

/* exit() flushes its streams last, after the destructors of all libraries. */
CHILD(exit_beside_inverses) {
  start(2);
  other_matrix = invertible(1, 150);
  start_neighbour(invert_in_the_other_context);
  fputs("unflushed", fopencookie(NULL, "w", (cookie_io_functions_t){.write = await_the_neighbour}));
}

TEST(openblas_may_be_at_work_when_the_host_exits) {
  require_lapack();
  assert_string_equal(run_child(exit_beside_inverses), "");
}

/* ---- A cap on address space ---- */

static void allow_bytes(int64_t more) {
  char pages[32] = "";
  FILE *sizes = fopen("/proc/self/statm", "r");
  assert_true(sizes && fgets(pages, sizeof pages, sizes) && fclose(sizes) == 0);
  struct rlimit limit;
  assert_int_equal(getrlimit(RLIMIT_AS, &limit), 0);
  limit.rlim_cur =
      more < 0 ? limit.rlim_max : (rlim_t)(strtol(pages, NULL, 10) * getpagesize() + more);
  assert_int_equal(setrlimit(RLIMIT_AS, &limit), 0);
}

/* Raises a cap until the function works, and then checks its bits. It must fail at first. */
static void raise_the_cap(afc_array (*function)(afc_array), afc_array a, int64_t step) {
  afc_array result;
  for (int64_t room = step;; room += step) {
    allow_bytes(room);
    afc_status status = afc_eval(result = function(a));
    allow_bytes(-1);
    if (status == AFC_OK && room > step)
      break;
    assert_fails(status, MEMORY, "");
    afc_release(result);
  }
  assert_int_equal(hash_of(result), hash_of(function(a)));
}

static afc_array squared(afc_array a) { return afc_matmul(a, a); }

CHILD(multiply_under_a_cap) {
  start(4);
  raise_the_cap(squared, invertible(1, 500), (int64_t)12 * MIB);
}

CHILD(invert_under_a_cap) {
  start(3);
  raise_the_cap(afc_inv, invertible(1, 200), (int64_t)12 * MIB);
}

static afc_array transformed(afc_array a) { return afc_fft(a, AFC_ALL_AXES); }

/* A prime length needs memory for its plan, and more each time that it runs. */
CHILD(transform_under_a_cap) {
  start(1);
  afc_array a = fractions(AFC_C128, AFC_DIMS(200003));
  assert_int_equal(mallopt(M_MMAP_THRESHOLD, 128 * KIB), 1); /* so that free() gives it back */
  raise_the_cap(transformed, a, MIB);
  raise_the_cap(transformed, a, MIB);
}

#ifndef __SANITIZE_ADDRESS__ /* whose allocator ends the process under a cap */
TEST(openblas_under_a_cap_gives_the_result_or_an_error) {
  require_lapack();
  run_child(multiply_under_a_cap);
  assert_ok(afc_inv(invertible(1, 200))); /* fills the cache: a compiler would inherit the cap */
  run_child(invert_under_a_cap);
}

TEST(fftw_under_a_cap_gives_the_result_or_an_error) {
  assert_string_equal(run_child(transform_under_a_cap), "");
}
#endif

/* ---- The host's use of FFTW ---- */

enum { LENGTH = 1024, MEASURE = 0, ESTIMATE = 1 << 6 };
#define FFTW(type, name) ((type)host_function("libfftw3.so.3", "fftw_" name))

static void plan_in_the_host(int length, unsigned flags) {
  static _Alignas(64) double input[2 * LENGTH], output[2 * LENGTH];
  void *plan = FFTW(void *(*)(int, void *, void *, int, unsigned),
                    "plan_dft_1d")(length, input, output, -1, flags);
  assert_non_null(plan);
  FFTW(void (*)(void *), "destroy_plan")(plan);
}

/* More lengths than a context keeps plans for. */
static void print_bits_of_transforms(void) {
  afc_array line = fractions(AFC_C128, AFC_DIMS(LENGTH));
  uint64_t hash = 0;
  FOR_PASSES (i, 100)
    hash += hash_of(transformed(SLICE(line, {0, LENGTH - i, 1})));
  printf("%llx\n", (unsigned long long)hash);
}

CHILD(transform_alone) {
  start(2);
  print_bits_of_transforms();
}

static void plan_and_forget(void) {
  plan_in_the_host(LENGTH - neighbour.rounds % 100, ESTIMATE);
  FFTW(void (*)(void), "forget_wisdom")();
}

CHILD(transform_after_measuring) {
  start(2);
  char *(*export_wisdom)(void) = FFTW(char *(*)(void), "export_wisdom_to_string");
  plan_in_the_host(LENGTH, MEASURE);
  char *before = export_wisdom();
  FFTW(void (*)(void), "forget_wisdom")();
  assert_int_equal(FFTW(int (*)(const char *), "import_wisdom_from_string")(before), 1);
  print_bits_of_transforms();
  char *after = export_wisdom();
  assert_int_equal(strlen(after), strlen(before)); /* its lines may be in another order */
  free(before);
  free(after);
}

CHILD(transform_beside_a_planner) {
  start(2);
  start_neighbour(plan_and_forget);
  print_bits_of_transforms();
  stop_neighbour();
}

CHILD(transform_and_clean_up) {
  start(2);
  assert_ok(afc_eval(transformed(fractions(AFC_C128, AFC_DIMS(LENGTH)))));
  FFTW(void (*)(void), "cleanup")();
  print_bits_of_transforms();
  FFTW(void (*)(void), "cleanup")();
  afc_close(context);
}

static void refuse_threads(void) { fail_at(HERE, "afc used the threads of the host's FFTW"); }

CHILD(transform_beside_threads) {
  const char *library = "libfftw3_threads.so.3";
  start(2);
  assert_int_equal(((int (*)(void))host_function(library, "fftw_init_threads"))(), 1);
  ((void (*)(int))host_function(library, "fftw_plan_with_nthreads"))(4);
  ((void (*)(void (*)(void), void *))host_function(library, "fftw_threads_set_callback"))(
      refuse_threads, NULL);
  print_bits_of_transforms();
  assert_ok(afc_eval(transformed(fractions(AFC_C128, AFC_DIMS(1 << 16)))));
  assert_int_equal(((int (*)(void))host_function(library, "fftw_planner_nthreads"))(), 4);
}

static void assert_transforms_as_alone(const char *child) {
  assert_string_equal(finish(start_child(child), 0), run_child(transform_alone));
}

TEST(fftw_shares_no_wisdom_with_the_host) {
  assert_transforms_as_alone("transform_after_measuring");
}
TEST(fftw_may_plan_on_another_thread) { assert_transforms_as_alone("transform_beside_a_planner"); }
TEST(fftw_may_be_cleaned_up) { assert_transforms_as_alone("transform_and_clean_up"); }
TEST(fftw_may_have_threads_in_the_host) { assert_transforms_as_alone("transform_beside_threads"); }

/* ---- Addresses and files ---- */

static afc_array window_at(afc_array a, size_t offset) {
  char *memory = temporary((size_t)bytes_of(a) + 128);
  memory += -(uintptr_t)memory % 64 + offset;
  assert_ok(afc_to_host(a, memory, (size_t)bytes_of(a)));
  return afc_wrap(context, memory, afc_dtype_of(a), afc_shape(a), NULL);
}

static afc_array gram(afc_array a) { return afc_matmul(afc_matrix_transpose(a), a); }
static afc_array spectrum(afc_array a) { return afc_rfft(a, AFC_ALL_AXES); }
static afc_array singular_values(afc_array a) { return afc_svd(a).s; }

TEST(the_alignment_of_a_window_changes_no_bit) {
  afc_array (*const functions[])(afc_array) = {squared, gram, spectrum, singular_values};
  const int64_t sides[] = {36, 131};
  FOR_EACH (side, sides) {
    afc_array a = fractions(AFC_F32, AFC_DIMS(*side, *side));
    FOR_EACH (function, functions) {
      uint64_t expected = hash_of((*function)(a));
      for (size_t offset = 4; offset < 64; offset *= 2)
        assert_int_equal(hash_of((*function)(window_at(a, offset))), expected);
    }
  }
}

CHILD(close_every_file_between_libraries) {
  start(1);
  afc_array lines[] = {fractions(AFC_C64, AFC_DIMS(4)), fractions(AFC_C128, AFC_DIMS(4))};
  FOR_EACH (line, lines) {
    for (int file = 3; file < 64; file++)
      close(file);
    assert_ok(afc_eval(transformed(*line)));
  }
}

TEST(the_host_may_close_every_file) { run_child(close_every_file_between_libraries); }

CHILD(print_why_there_is_no_transform) {
  start(1);
  assert_fails(afc_eval(transformed(afc_ones(context, AFC_C128, AFC_DIMS(4)))), DEVICE,
               "cannot be copied");
}

TEST(a_library_that_was_cut_short_is_refused) {
  Dl_info found;
  assert_true(dladdr(host_function("libfftw3.so.3", "fftw_cleanup"), &found));
  finish(start_program((const char *[]){"dd", format_text("if=%s", found.dli_fname),
                                        format_text("of=%s", scratch_path("libfftw3.so.3")),
                                        "count=100", NULL}),
         0);
  set_variable("LD_LIBRARY_PATH", scratch_path(""));
  run_child(print_why_there_is_no_transform);
}
