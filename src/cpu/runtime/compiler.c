#include "cpu/runtime/compiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/error.h"
#include "core/process.h"
#include "cpu/generate/generate.h"
#include "cpu/runtime/folder.h"

enum { LONG_KERNEL_BYTES = 8 << 10 };

typedef struct command {
  const char *words[32];
  int count;
} command;

static void add_words(command *c, const char *const *words) {
  for (; *words; words++)
    c->words[c->count++] = *words;
}

#define ADD(c, ...) add_words(c, (const char *const[]){__VA_ARGS__, NULL})

static command compiler_with_flags(const cpu_target *t, code_options options) {
  command c = {0};
  ADD(&c, t->compiler, "-std=gnu11", "-O3", "-march=native", "-fPIC", "-fno-math-errno",
      "-fno-trapping-math", "-fno-strict-aliasing", t->has_libmvec ? "-DLIBMVEC=1" : "-DLIBMVEC=0");
#ifdef __x86_64__
  ADD(&c, "-mprefer-vector-width=512");
#endif
  if (options.fast_math)
    ADD(&c, "-ffp-contract=fast", "-freciprocal-math");
  else
    ADD(&c, "-ffp-contract=off");
  if (options.scalar_access)
    ADD(&c, "-fno-tree-vectorize", "-fno-tree-slp-vectorize");
  return c;
}

/* The child starts with default signals: a compiler that ignores SIGCHLD cannot wait for its own
 * children. */
static int spawn(const command *c, const char *log, pid_t *child) {
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_t files;
  sigset_t all, none;
  sigfillset(&all);
  sigemptyset(&none);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  posix_spawn_file_actions_init(&files);
  int error =
      posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
  error = error ? error : posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  error = error ? error
                : posix_spawnp(child, c->words[0], &files, &attributes, (char **)c->words, environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  return error;
}

static afc_status report_failure(const command *c, const folder *f) {
  binary log = {0};
  bool has_log = folder_read(f, FILE_LOG, &log) == AFC_OK;
  error_format("the C compiler \"%s\" failed: %.*s", c->words[0], (int)log.size,
               has_log ? (const char *)log.bytes : "");
  free(log.bytes);
  return AFC_ERROR_COMPILE;
}

static afc_status run(command *c, const folder *f, const char *source, binary *output) {
  TRY(folder_write(f, FILE_SOURCE, source, strlen(source)));
  ADD(c, "-o", f->paths[FILE_OUTPUT]);
  pid_t child;
  int error = spawn(c, f->paths[FILE_LOG], &child), status = 0;
  if (error)
    return fail(error == ENOMEM ? AFC_ERROR_MEMORY : AFC_ERROR_COMPILE,
                "cannot run the C compiler \"%s\": %s; install one, or name one in AFC_CC",
                c->words[0], strerror(error));
  /* Where the host ignores SIGCHLD this waits but learns nothing, and the output must tell. */
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0 || access(f->paths[FILE_OUTPUT], F_OK) != 0)
    return report_failure(c, f);
  return folder_read(f, FILE_OUTPUT, output);
}

static afc_status compile(const target *base, const program *p, binary *b) {
  const cpu_target *t = (const cpu_target *)base;
  folder f;
  TRY(folder_create(&f));
  command c = compiler_with_flags(t, p->options);
  /* A second, narrower vector loop for the tail nearly doubles the time that a long kernel takes.
   */
  if (p->source.chars.count - p->prelude_end > LONG_KERNEL_BYTES)
    ADD(&c, "--param=vect-epilogues-nomask=0");
  ADD(&c,
      p->maps_end ? "-fno-diagnostics-show-option" : "-w"); /* which would hide a map's errors */
  ADD(&c, "-pipe", "-shared", "-nostartfiles", f.paths[FILE_SOURCE], "-lm");
  if (t->has_libmvec)
    ADD(&c, "-lmvec");
  afc_status status = run(&c, &f, text_string(&p->source), b);
  folder_remove(&f);
  return status;
}

/* The compiler's predefined macros tell its version and every feature of the processor. */
static afc_status take_fingerprint(cpu_target *t) {
  folder f;
  TRY(folder_create(&f));
  command c = compiler_with_flags(t, (code_options){0});
  ADD(&c, "-E", "-dM", f.paths[FILE_SOURCE]);
  binary macros = {0};
  afc_status status = run(&c, &f, "", &macros);
  folder_remove(&f);
  if (status == AFC_OK) {
    XXH128_hash_t hash = XXH3_128bits(macros.bytes, macros.size);
    process_lock();
    snprintf(t->fingerprint, sizeof t->fingerprint, "%016" PRIx64 "%016" PRIx64, hash.high64,
             hash.low64);
    process_unlock();
  }
  free(macros.bytes);
  return status;
}

static afc_status identify(target *base, const program *p, text *identity) {
  cpu_target *t = (cpu_target *)base;
  process_lock(); /* several kernels may be compiling */
  bool is_known = t->fingerprint[0];
  process_unlock();
  if (!is_known)
    TRY(take_fingerprint(t));
  command c = compiler_with_flags(t, p->options);
  process_lock();
  text_add(identity, t->fingerprint);
  process_unlock();
  for (int i = 0; i < c.count; i++)
    text_printf(identity, " %s", c.words[i]);
  return AFC_OK;
}

/* glibc has had all the functions of the op table in libmvec since 2.35, as tanh shows. */
static bool find_libmvec(void) {
  void *library = dlopen("libmvec.so.1", RTLD_NOW | RTLD_NODELETE);
  bool found = library && dlsym(library, "_ZGVbN4v_tanhf");
  if (library)
    dlclose(library);
  return found;
}

afc_status cpu_open_target(const char *compiler, target **opened) {
  size_t size = strlen(compiler) + 1;
  cpu_target *t = calloc(1, sizeof *t + size);
  if (!t)
    return fail_out_of_memory();
  memcpy(t->compiler, compiler, size);
  t->target = (target){t->compiler, t->hardware, .compile = compile, .identify = identify};
  cpu_target_init(&t->target);
  t->has_libmvec = find_libmvec();
  *opened = &t->target;
  return AFC_OK;
}

static void unload(module *m) { dlclose(m->handle); }

static afc_status open_object(const char *path, const char *name, module *m) {
  *m = (module){.handle = dlopen(path, RTLD_NOW), .unload = unload};
  if (!m->handle)
    return fail(AFC_ERROR_COMPILE, "cannot load a kernel (TMPDIR must allow execution): %s",
                dlerror());
  m->function = dlsym(m->handle, name);
  if (m->function)
    return AFC_OK;
  unload(m);
  return fail(AFC_ERROR_COMPILE, "the compiler's output lacks %s", name);
}

afc_status cpu_load(device *d, const binary *b, const char *name, module *m) {
  (void)d;
  folder f;
  TRY(folder_create(&f));
  afc_status status = folder_write(&f, FILE_OUTPUT, b->bytes, b->size);
  if (status == AFC_OK)
    status = open_object(f.paths[FILE_OUTPUT], name, m);
  folder_remove(&f);
  return status;
}
