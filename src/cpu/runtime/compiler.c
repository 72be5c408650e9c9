/* Compiles a kernel to a shared object with the system's C compiler, and loads it with dlopen. */
#include "cpu/runtime/device.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "core/error.h"
#include "core/process.h"
#include "cpu/generate/generate.h"
#include "cpu/runtime/subprocess.h"

enum { LONG_KERNEL_BYTES = 8 << 10 };

static subprocess compiler_with_flags(const cpu_target *t, code_options options) {
  subprocess c = {0};
  ADD(&c, t->compiler, "-std=gnu11", "-O3", "-march=native", "-fPIC", "-fno-math-errno",
      "-fno-trapping-math", "-fno-strict-aliasing");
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

static afc_status build(const cpu_target *t, const program *p, bool uses_libmvec, binary *b) {
  folder f;
  TRY(folder_create(&f));
  subprocess c = compiler_with_flags(t, p->options);
  /* A second, narrower vector loop for the tail nearly doubles a long kernel's time to compile. */
  if (p->source.chars.count - p->prelude_end > LONG_KERNEL_BYTES)
    ADD(&c, "--param=vect-epilogues-nomask=0");
  ADD(&c, p->maps_end ? "-fno-diagnostics-show-option" : "-w"); /* -w would hide a map's errors */
  /* Reading the C library's symbols would double the time to link, and the process has it open. */
  ADD(&c, "-pipe", "-shared", "-nostdlib", "-fno-lto", f.paths[FILE_SOURCE], "-lm", "-lgcc");
  if (uses_libmvec) /* the kernel's references to it are weak, which a linker takes for no need */
    ADD(&c, "-DLIBMVEC", "-Wl,--no-as-needed", "-lmvec");
  afc_status status = subprocess_run(&c, &f, text_string(&p->source), b);
  folder_remove(&f);
  return status;
}

/* A compiler with a C library of its own, as conda's has, may lack the libmvec that runs here. */
static afc_status compile(const target *base, const program *p, binary *b) {
  cpu_target *t = (cpu_target *)base;
  bool uses_libmvec = t->has_libmvec && !t->cannot_link_libmvec;
  saved_error before;
  error_save(&before);
  afc_status status = build(t, p, uses_libmvec, b);
  if (status != AFC_ERROR_COMPILE || !uses_libmvec || !strstr(afc_last_error(), "mvec"))
    return status;
  error_restore(before.message);
  TRY(build(t, p, false, b));
  t->cannot_link_libmvec = true;
  return AFC_OK;
}

/* The compiler's predefined macros tell its version and every feature of the processor. */
static afc_status take_fingerprint(cpu_target *t) {
  folder f;
  TRY(folder_create(&f));
  subprocess c = compiler_with_flags(t, (code_options){0});
  ADD(&c, "-E", "-dM", f.paths[FILE_SOURCE]);
  binary macros = {0};
  afc_status status = subprocess_run(&c, &f, "", &macros);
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
  subprocess c = compiler_with_flags(t, p->options);
  process_lock();
  text_add(identity, t->fingerprint);
  process_unlock();
  for (int i = 0; i < c.count; i++)
    text_printf(identity, " %s", c.words[i]);
  return AFC_OK;
}

static bool find_libmvec(void) {
  void *library = dlopen("libmvec.so.1", RTLD_NOW | RTLD_NODELETE);
  return library && dlclose(library) == 0;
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
