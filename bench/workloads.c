/* Runs the workloads: time, share of the copy limit, peak memory and the cost of a first call. The
 * saved rows also describe the inputs and the right answers, for the peers to be run on. */
#include "harness/timing.h"
#include "problems/problem.h"

#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

extern const char embedded_native_bare_launch[];

static const column columns[] = {{"name", "workload", -13, 0},
                                 {"us", "us", 9, 1},
                                 {"gbps", "GB/s", 6, 0},
                                 {"copy_percent", "%copy", 5, 1},
                                 {"peak_ratio", "peak", 5, 3},
                                 {"launches", "kernels", 7, 0},
                                 {"index_bits", "bits", 4, 0},
                                 {"first_cold_ms", "cold ms", 7, 1},
                                 {"first_disk_ms", "disk ms", 7, 1},
                                 {.key = NULL}};

typedef struct settings {
  bool rows[WORKLOAD_COUNT], no_first_calls;
  variation size;
} settings;

static char cache_folder[PATH_MAX];

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
  (void)status, (void)type, (void)walk;
  return remove(path);
}

static void remove_cache(void) { nftw(cache_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

static void use_empty_cache(void) {
  const char *temporary = getenv("TMPDIR");
  snprintf(cache_folder, sizeof cache_folder, "%s/afc-bench-XXXXXX",
           temporary && *temporary ? temporary : "/tmp");
  if (!mkdtemp(cache_folder))
    err(1, "cannot make %s", cache_folder);
  setenv("AFC_CACHE_DIR", cache_folder, true);
  setenv("CUDA_CACHE_DISABLE", "1", true); /* NVRTC keeps a cache of its own */
}

static void time_cold_calls(bench *b, const settings *s, double *seconds) {
  bench_open(b);
  for (int i = 0; i < WORKLOAD_COUNT; i++) {
    seconds[i] = NAN; /* also for a row whose kernel an earlier row has compiled */
    if (!s->rows[i] || !runs_on(b, &workloads[i]))
      continue;
    problem p;
    if (problem_make(&p, b, &workloads[i], s->size) && problem_check(&p) && p.compiles > 0)
      seconds[i] = p.call_seconds;
    problem_free(&p);
  }
}

/* A process keeps the kernels that it has loaded, so a child makes the cold calls, and leaves its
 * kernels on disk for this process's first calls to find. Gives a time for each workload. */
static const double *cold_calls_in_child(bench *b, const settings *s) {
  double *seconds = mmap(NULL, WORKLOAD_COUNT * sizeof *seconds, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (seconds == MAP_FAILED)
    err(1, "cannot share memory with a second process");
  use_empty_cache();
  pid_t child = fork();
  if (child == 0) {
    time_cold_calls(b, s, seconds);
    _exit(0); /* a row that failed fails again below */
  }
  if (atexit(remove_cache) != 0)
    die("out of memory");
  int status;
  if (child < 0 || waitpid(child, &status, 0) < 0)
    err(1, "cannot run a second process");
  if (status != 0)
    die("the first calls did not finish; --no_first_calls leaves them out");
  return seconds;
}

typedef struct launch {
  void *kernel, *stream;
} launch;

static afc_status call_bare_launch(void *state) {
  const launch *l = state;
  gpu_launch(l->kernel, 1, 256, NULL, l->stream);
  return AFC_OK;
}

static double time_bare_launch(const bench *b) {
  void *module = gpu_build(embedded_native_bare_launch, NULL, b->gpu.architecture);
  launch l = {gpu_kernel(module, "nothing"), afc_stream(b->context)};
  double seconds;
  require(time_job(b, (job){call_bare_launch, &l, .native = true}, &seconds));
  return seconds;
}

static const char *numbered(char key[static 32], const char *format, int index) {
  snprintf(key, 32, format, index);
  return key;
}

static void save_shape(results *r, const char *key, afc_dims shape) {
  double extents[AFC_MAX_DIMS];
  for (int axis = 0; axis < shape.count; axis++)
    extents[axis] = shape.at[axis];
  results_numbers(r, key, shape.count, extents);
}

static void save_problem(results *r, const problem *p) {
  static const char *const bounds[] = {"memory", "arithmetic", "overhead", "other"};
  char key[32];
  results_text(r, "bound", bounds[p->workload->bound]);
  results_number(r, "reduces", p->workload->reduces);
  results_number(r, "untuned", p->workload->is_untuned);
  results_number(r, "inputs", p->input_count);
  for (int i = 0; i < p->input_count; i++) {
    const input_spec *spec = &p->inputs[i].spec;
    results_text(r, numbered(key, "input%d_dtype", i), afc_dtype_name(spec->dtype));
    save_shape(r, numbered(key, "input%d_shape", i), spec->shape);
    results_number(r, numbered(key, "input%d_seed", i), spec->seed);
    results_number(r, numbered(key, "input%d_period", i), p->inputs[i].period);
    results_number(r, numbered(key, "input%d_ascends", i), spec->pattern == ASCENDING);
    results_numbers(r, numbered(key, "input%d_range", i), 2, (double[]){spec->low, spec->high});
  }
  results_number(r, "outputs", p->output_count);
  results_text(r, "output_dtype", afc_dtype_name(p->dtype));
  save_shape(r, "output_shape", p->output_shape);
  results_number(r, "scale", p->workload->scale);
  results_numbers(r, "sample_positions", p->samples[0].count, p->samples[0].positions);
  for (int i = 0; i < p->output_count; i++)
    results_numbers(r, numbered(key, "output%d_samples", i), p->samples[i].count,
                    p->samples[i].values);
}

static void run_row(bench *b, const workload *w, variation size, double cold_seconds) {
  results *r = &b->results;
  results_text(r, "name", w->name);
  problem p;
  double seconds = NAN, bare_seconds = NAN;
  if (problem_make(&p, b, w, size) && problem_check(&p) && problem_time(&p, &seconds)) {
    problem_report(&p, seconds);
    results_number(r, "peak_ratio", p.peak_bytes / p.bytes);
    if (!isnan(cold_seconds)) { /* what a first call takes beyond a later one */
      results_number(r, "first_cold_ms", 1e3 * fmax(cold_seconds - seconds, 0));
      if (p.compiles == 0)
        results_number(r, "first_disk_ms", 1e3 * fmax(p.call_seconds - seconds, 0));
    }
    if (b->on_gpu && w->bound == BOUND_OVERHEAD) {
      bare_seconds = time_bare_launch(b);
      results_number(r, "bare_launch_us", 1e6 * bare_seconds);
    }
    save_problem(r, &p);
  }
  problem_free(&p);
  results_end_row(r, true);
  if (!isnan(bare_seconds))
    bench_print(b, "A bare launch takes %.2f us; %s takes %.2f times that\n", 1e6 * bare_seconds,
                w->name, seconds / bare_seconds);
}

int main(int argc, char **argv) {
  bench b = {.name = "workloads",
             .summary = "Times expressions against the speed of a copy. `peak` is memory over\n"
                        "inputs plus outputs; `cold ms` and `disk ms` are what a first call adds,\n"
                        "with empty caches and with the kernel on disk.",
             .columns = columns,
             .batch_us = 20000};
  settings s = {.size = {.shrink = 1, .enlarge = 1}};
  const flag flags[] = {
      ROWS_FLAG(s.rows),
      SHRINK_FLAG(s.size.shrink),
      {"enlarge", "Multiply the first extent by this", .number = &s.size.enlarge, 1, 100},
      INDEX_BITS_FLAG(b),
      FAST_MATH_FLAG(b),
      BATCH_FLAG(b),
      {"no_first_calls", "Leave out first calls, and use the usual kernel cache",
       .on = &s.no_first_calls},
      END_OF_FLAGS};
  bench_parse(&b, flags, argc, argv);
  const double *cold_seconds = s.no_first_calls ? NULL : cold_calls_in_child(&b, &s);
  bench_start(&b);
  for (int i = 0; i < WORKLOAD_COUNT; i++)
    if (s.rows[i] && runs_on(&b, &workloads[i]))
      run_row(&b, &workloads[i], s.size, cold_seconds ? cold_seconds[i] : NAN);
  return bench_finish(&b);
}
