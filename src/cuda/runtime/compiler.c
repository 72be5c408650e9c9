#include "cuda/runtime/compiler.h"

#include <limits.h>
#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/integers.h"
#include "core/library.h"
#include "core/process.h"
#include "cuda/backend.h"
#include "kernel/diagnostics.h"

#define NVRTC_FUNCTIONS(X)     \
  X(nvrtcVersion)              \
  X(nvrtcGetNumSupportedArchs) \
  X(nvrtcGetSupportedArchs)    \
  X(nvrtcCreateProgram)        \
  X(nvrtcDestroyProgram)       \
  X(nvrtcCompileProgram)       \
  X(nvrtcGetProgramLogSize)    \
  X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcGetErrorString)

typedef struct nvrtc {
  NVRTC_FUNCTIONS(DECLARE_FUNCTION)
} nvrtc;

#define NVRTC_LIBRARY(version)                                                                 \
  {                                                                                            \
    "NVRTC", "it", "libnvrtc.so." #version, AFC_CUDA_LIBRARY_DIR, SYMBOLS_OF(NVRTC_FUNCTIONS), \
        .functions = &(nvrtc) {                                                                \
      0                                                                                        \
    }                                                                                          \
  }

/* Cards before sm_75 need version 12. */
static library libraries[] = {NVRTC_LIBRARY(13), NVRTC_LIBRARY(12)};

static const nvrtc *load(int which) {
  saved_error before;
  error_save(&before);
  if (library_open(&libraries[which]) == AFC_OK)
    return libraries[which].functions;
  error_restore(before.message);
  return NULL;
}

static bool supports(const nvrtc *n, int architecture) {
  int count, architectures[128];
  if (n->nvrtcGetNumSupportedArchs(&count) != NVRTC_SUCCESS || count > COUNT_OF(architectures) ||
      n->nvrtcGetSupportedArchs(architectures) != NVRTC_SUCCESS)
    return false;
  while (count > 0 && architectures[count - 1] != architecture)
    count--;
  return count > 0;
}

/* NVRTC opens its builtins by name, so a copy outside the loader's path must be open already. */
static bool open_builtins(const cuda_target *t) {
  char name[64], path[PATH_MAX];
  snprintf(name, sizeof name, "libnvrtc-builtins.so.%d.%d", t->nvrtc_major, t->nvrtc_minor);
  Dl_info found;
  const char *file = dladdr(t->nvrtc->nvrtcVersion, &found) ? found.dli_fname : "";
  snprintf(path, sizeof path, "%.*s%s", (int)(basename(file) - file), file, name);
  return dlopen(path, RTLD_LAZY) || dlopen(name, RTLD_LAZY);
}

static afc_status choose_nvrtc(cuda_target *t, int driver_major) {
  bool is_explained = false;
  for (int which = 0; which < COUNT_OF(libraries); which++) {
    t->nvrtc = load(which);
    if (!t->nvrtc || t->nvrtc->nvrtcVersion(&t->nvrtc_major, &t->nvrtc_minor) != NVRTC_SUCCESS)
      continue;
    if (t->nvrtc_major > driver_major)
      error_format(
          "NVRTC %d.%d is newer than the driver, which runs CUDA %d; update the driver, or "
          "install NVRTC %d",
          t->nvrtc_major, t->nvrtc_minor, driver_major, driver_major);
    else if (!supports(t->nvrtc, t->architecture))
      error_format(
          "NVRTC %d.%d cannot compile for sm_%d; cards before sm_75 need NVRTC 12, and new "
          "ones a newer NVRTC",
          t->nvrtc_major, t->nvrtc_minor, t->architecture);
    else if (!open_builtins(t))
      error_format("NVRTC %d.%d lacks its library of builtins: %s", t->nvrtc_major, t->nvrtc_minor,
                   dlerror());
    else
      return AFC_OK;
    is_explained = true;
  }
  return is_explained ? AFC_ERROR_COMPILE
                      : fail(AFC_ERROR_COMPILE, "NVRTC was not found: neither %s nor %s loads",
                             libraries[0].file, libraries[1].file);
}

typedef struct flags {
  char architecture[32];
  const char *at[10];
  int count;
} flags;

static void choose_flags(const cuda_target *t, const program *p, flags *f) {
  snprintf(f->architecture, sizeof f->architecture, "--gpu-architecture=sm_%d", t->architecture);
  f->count = 0;
  f->at[f->count++] = f->architecture;
  f->at[f->count++] = "--ptxas-options=-v";         /* reports the registers */
  f->at[f->count++] = "--modify-stack-limit=false"; /* the limit is the whole process's */
  f->at[f->count++] = "--disable-warnings";         /* most of the prelude is never used */
  f->at[f->count++] = p->options.fast_math ? "--fmad=true" : "--fmad=false";
  if (p->options.fast_math) {
    f->at[f->count++] = "--prec-div=false";
    f->at[f->count++] = "--prec-sqrt=false";
  }
  if (t->nvrtc_major > 12 || t->nvrtc_minor >= 4)
    f->at[f->count++] = "--minimal"; /* skips declarations that generated code never uses */
  if (t->nvrtc_major > 12 || t->nvrtc_minor >= 9)
    f->at[f->count++] = "--no-cache"; /* NVRTC's cache would start the driver */
}

typedef struct compilation {
  const nvrtc *nvrtc;
  nvrtcProgram program;
  flags flags;
  nvrtcResult result;
} compilation;

static void *run_compilation(void *argument) {
  compilation *c = argument;
  c->result = c->nvrtc->nvrtcCompileProgram(c->program, c->flags.count, c->flags.at);
  return NULL;
}

static afc_status report(const compilation *c, const char *log) {
  return fail(c->result == NVRTC_ERROR_OUT_OF_MEMORY ? AFC_ERROR_MEMORY : AFC_ERROR_COMPILE,
              "NVRTC failed with %s: %s", c->nvrtc->nvrtcGetErrorString(c->result),
              past_warnings(log));
}

static afc_status collect(compilation *c, binary *b) {
  const nvrtc *n = c->nvrtc;
  size_t log_size = 0;
  n->nvrtcGetProgramLogSize(c->program, &log_size);
  char *log = calloc(1, log_size + 1);
  if (!log)
    return fail_out_of_memory();
  n->nvrtcGetProgramLog(c->program, log);
  const char *used = strstr(log, "Used ");
  b->registers = used ? (int)strtol(used + strlen("Used "), NULL, 10) : 0;
  if (c->result == NVRTC_SUCCESS)
    c->result = n->nvrtcGetCUBINSize(c->program, &b->size);
  b->bytes = c->result == NVRTC_SUCCESS ? malloc(b->size) : NULL;
  if (b->bytes)
    c->result = n->nvrtcGetCUBIN(c->program, b->bytes);
  afc_status status = c->result != NVRTC_SUCCESS ? report(c, log)
                      : b->bytes                 ? AFC_OK
                                                 : fail_out_of_memory();
  free(log);
  return status;
}

static afc_status check_has_nvrtc(const cuda_target *t) {
  return t->nvrtc ? AFC_OK : fail(AFC_ERROR_COMPILE, "%s", t->why_no_nvrtc);
}

static afc_status compile(const target *base, const program *p, binary *b) {
  const cuda_target *t = (const cuda_target *)base;
  TRY(check_has_nvrtc(t));
  compilation c = {.nvrtc = t->nvrtc};
  choose_flags(t, p, &c.flags);
  c.result =
      t->nvrtc->nvrtcCreateProgram(&c.program, text_string(&p->source), p->name, 0, NULL, NULL);
  if (c.result != NVRTC_SUCCESS)
    return report(&c, "");
  pthread_t thread; /* the caller's stack may be too small for NVRTC */
  afc_status status = process_start_thread(&thread, run_compilation, &c);
  if (status == AFC_OK) {
    pthread_join(thread, NULL);
    status = collect(&c, b);
  }
  t->nvrtc->nvrtcDestroyProgram(&c.program);
  return status;
}

static afc_status identify(target *base, const program *p, text *identity) {
  const cuda_target *t = (const cuda_target *)base;
  TRY(check_has_nvrtc(t));
  flags f;
  choose_flags(t, p, &f);
  text_printf(identity, "NVRTC %d.%d", t->nvrtc_major, t->nvrtc_minor);
  for (int i = 0; i < f.count; i++)
    text_printf(identity, " %s", f.at[i]);
  return AFC_OK;
}

afc_status cuda_target_init(cuda_target *t, int architecture, int multiprocessors,
                            int driver_major) {
  static atomic_int made;
  *t = (cuda_target){.gpu.target = {t->name, t->hardware, .compile = compile, .identify = identify,
                                    .counts_registers = true},
                     .architecture = architecture};
  snprintf(t->name, sizeof t->name, "GPU target %d", made++);
  snprintf(t->hardware, sizeof t->hardware, "sm_%d", architecture);
  afc_status status = choose_nvrtc(t, driver_major);
  if (status != AFC_OK) {
    snprintf(t->why_no_nvrtc, sizeof t->why_no_nvrtc, "%s", error_cause());
    t->nvrtc = NULL;
    t->nvrtc_major = driver_major;
    t->gpu.target.counts_registers = false;
  }
  /* A cluster's blocks meet by st.async, which came with 12.1. */
  bool has_clusters = !t->nvrtc || t->nvrtc_major > 12 || t->nvrtc_minor > 0;
  gpu_target_init(&t->gpu, architecture, multiprocessors, has_clusters);
  return status;
}

afc_status cuda_open_target(int architecture, target **opened) {
  enum { TYPICAL_MULTIPROCESSORS = 132 };
  cuda_target *t = malloc(sizeof *t);
  if (!t)
    return fail_out_of_memory();
  afc_status status = cuda_target_init(t, architecture, TYPICAL_MULTIPROCESSORS, INT_MAX);
  if (status == AFC_OK)
    *opened = &t->gpu.target;
  else
    free(t);
  return status;
}
