/* The stand-in NVRTC: compiles CUDA source with the host's C++ compiler, behind device_code.hpp,
 * and gives the shared object as the cubin. A build with ASan sanitizes its kernels too. */
#include "kernel_abi.h"
#include "support.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <nvrtc.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* No real NVRTC has these minor versions, which keeps the kinds of cubin apart in a disk cache. */
#ifdef STANDIN_SANITIZE_KERNELS
#define MINOR_VERSION 99
#define BUILD_FLAGS "-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
#else
#define MINOR_VERSION 98
#define BUILD_FLAGS "-O0"
#endif

enum { MAJOR_VERSION = 13, MAX_OPTIONS = 32 };
static const int ARCHITECTURES[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
enum { ARCHITECTURE_COUNT = sizeof ARCHITECTURES / sizeof *ARCHITECTURES };

/* NOLINTNEXTLINE(bugprone-reserved-identifier): nvrtc.h chose the name */
struct _nvrtcProgram {
  char *source, *log, *object;
  standin_image header;
};

static char *copy_text(const char *text) {
  size_t bytes = strlen(text) + 1;
  return memcpy(standin_allocate(bytes), text, bytes);
}

/* Reads a temporary file, with a zero after its end, and removes it. A missing file is empty. */
static char *take_file(const char *path, size_t *bytes) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  *bytes = file < 0 ? 0 : (size_t)lseek(file, 0, SEEK_END);
  char *data = standin_allocate(*bytes + 1);
  if (*bytes && pread(file, data, *bytes, 0) != (ssize_t)*bytes)
    standin_abort("cannot read %s", path);
  data[*bytes] = '\0';
  if (file >= 0)
    close(file);
  unlink(path);
  return data;
}

/* Writes the source, and after it the line that exports `__launch_bounds__(BOUNDS) NAME`. */
static void write_source(char path[PATH_MAX], const char *source) {
  static const char marker[] = "__launch_bounds__(";
  const char *bounds = "", *bounds_end;
  for (const char *at = source; (at = strstr(at, marker));)
    bounds = at += strlen(marker);
  int depth = 0;
  for (bounds_end = bounds; *bounds_end && (depth || *bounds_end != ')'); bounds_end++)
    depth += (*bounds_end == '(') - (*bounds_end == ')');
  const char *name = *bounds_end ? bounds_end + 1 : bounds_end;
  char *text = NULL;
  int bytes = asprintf(&text, "%s\nSTANDIN_EXPORT(%.*s, %.*s)\n", source, (int)strcspn(name, "("),
                       name, (int)(bounds_end - bounds), bounds);
  if (bytes < 0)
    standin_abort("no memory for a kernel's source");
  standin_write_temporary(path, text, (size_t)bytes);
  free(text);
}

static void find_device_header(char path[PATH_MAX]) {
  Dl_info library;
  dladdr(ARCHITECTURES, &library);
  char *file = copy_text(library.dli_fname);
  snprintf(path, PATH_MAX, "%s/device_code.hpp", dirname(file));
  free(file);
}

static void run_compiler(const char *const *command, const char *log_path) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log_path, O_WRONLY, 0);
  pid_t child;
  int error = posix_spawnp(&child, command[0], &actions, NULL, (char *const *)command, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error)
    standin_abort("cannot run %s: %s", command[0], strerror(error));
  /* Where SIGCHLD is ignored this gives no status, so the output alone tells of success. */
  while (waitpid(child, NULL, 0) < 0 && errno == EINTR) {
  }
}

static void compile(nvrtcProgram program, int option_count, const char *const *options) {
  char header[PATH_MAX], source[PATH_MAX], object[PATH_MAX], log[PATH_MAX];
  find_device_header(header);
  write_source(source, program->source);
  standin_write_temporary(object, "", 0);
  standin_write_temporary(log, "", 0);
  /* -fwhole-program drops the unused parts of the prelude, and lets ASan guard the shared arrays
   * of templates. */
  // clang-format off
  const char *command[2 * MAX_OPTIONS] = {
      "g++", "-std=c++17", "-pipe", "-w", BUILD_FLAGS, "-fwhole-program", "-ffp-contract=off",
      "-fno-strict-aliasing", "-fno-exceptions", "-fno-rtti", "-fno-asynchronous-unwind-tables",
      "-fPIC", "-shared", "-nostdlib", "-nostdinc", "-fno-use-linker-plugin",
      standin_setting("STANDIN_KEEP", 0) ? "-g" : "-g0",
      "-include", header, "-o", object, "-x", "c++", source, "-l:libm.so.6"};
  // clang-format on
  size_t count = 0, log_bytes, object_bytes;
  while (command[count])
    count++;
  for (int i = 0; i < option_count; i++)
    if (strncmp(options[i], "-D", 2) == 0)
      command[count++] = options[i];
  run_compiler(command, log);
  standin_remove_temporary(source);
  program->log = take_file(log, &log_bytes);
  program->object = take_file(object, &object_bytes);
  program->header.object_bytes = object_bytes;
}

/* The supported architecture that the options name, or 0. */
static int find_architecture(int option_count, const char *const *options) {
  for (int i = 0; i < option_count; i++) {
    const char *name = strstr(options[i], "sm_");
    long architecture = name && isdigit((unsigned char)name[3]) ? strtol(name + 3, NULL, 10) : 0;
    for (int known = 0; known < ARCHITECTURE_COUNT; known++)
      if (architecture == ARCHITECTURES[known])
        return ARCHITECTURES[known];
  }
  return 0;
}

static void set_log(nvrtcProgram program, const char *text) {
  free(program->log);
  program->log = copy_text(text);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options) {
  int planned_error = standin_planned_error(__func__);
  if (planned_error) {
    set_log(prog, "kernel(1): warning #177-D: a variable is unused\nerror: a planned failure\n");
    return (nvrtcResult)planned_error;
  }
  prog->header.architecture = find_architecture(numOptions, options);
  if (!prog->header.architecture || numOptions > MAX_OPTIONS) {
    set_log(prog, "nvrtc: error: invalid value for --gpu-architecture (-arch)\n");
    return NVRTC_ERROR_INVALID_OPTION;
  }
  free(prog->log);
  free(prog->object);
  compile(prog, numOptions, options);
  if (!prog->header.object_bytes)
    return NVRTC_ERROR_COMPILATION;
  set_log(prog, "ptxas info    : Used 32 registers, used 0 barriers\n");
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames) {
  (void)name, (void)headers, (void)includeNames;
  int planned_error = standin_planned_error(__func__);
  if (planned_error)
    return (nvrtcResult)planned_error;
  if (!src || numHeaders)
    return NVRTC_ERROR_INVALID_INPUT;
  *prog = standin_allocate(sizeof **prog);
  **prog = (struct _nvrtcProgram){
      .source = copy_text(src),
      .log = copy_text(""),
      .header = {.magic = STANDIN_IMAGE_MAGIC, .nvrtc_major = MAJOR_VERSION}};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog) {
  if (!prog || !*prog)
    return NVRTC_ERROR_INVALID_PROGRAM;
  free((*prog)->source);
  free((*prog)->log);
  free((*prog)->object);
  free(*prog);
  *prog = NULL;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet) {
  *logSizeRet = strlen(prog->log) + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log) {
  memcpy(log, prog->log, strlen(prog->log) + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet) {
  *cubinSizeRet = prog->header.object_bytes ? sizeof prog->header + prog->header.object_bytes : 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin) {
  if (!prog->header.object_bytes)
    return NVRTC_ERROR_INVALID_PROGRAM;
  memcpy(cubin, &prog->header, sizeof prog->header);
  memcpy(cubin + sizeof prog->header, prog->object, prog->header.object_bytes);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcVersion(int *major, int *minor) {
  long version = standin_setting("STANDIN_NVRTC_VERSION", 100 * MAJOR_VERSION + MINOR_VERSION);
  *major = (int)version / 100;
  *minor = (int)version % 100;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int *numArchs) {
  *numArchs = ARCHITECTURE_COUNT;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *supportedArchs) {
  memcpy(supportedArchs, ARCHITECTURES, sizeof ARCHITECTURES);
  return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
  static const char *const names[] = {
      [NVRTC_SUCCESS] = "NVRTC_SUCCESS",
      [NVRTC_ERROR_OUT_OF_MEMORY] = "NVRTC_ERROR_OUT_OF_MEMORY",
      [NVRTC_ERROR_PROGRAM_CREATION_FAILURE] = "NVRTC_ERROR_PROGRAM_CREATION_FAILURE",
      [NVRTC_ERROR_INVALID_INPUT] = "NVRTC_ERROR_INVALID_INPUT",
      [NVRTC_ERROR_INVALID_PROGRAM] = "NVRTC_ERROR_INVALID_PROGRAM",
      [NVRTC_ERROR_INVALID_OPTION] = "NVRTC_ERROR_INVALID_OPTION",
      [NVRTC_ERROR_COMPILATION] = "NVRTC_ERROR_COMPILATION",
  };
  return (size_t)result < sizeof names / sizeof *names ? names[result] : "NVRTC_ERROR unknown";
}
