/* Loads the library named by its argument, uses it and unloads it, twice. Worker threads and fork
 * handlers must not be left pointing at unmapped code. */
#include <afc/afc.h>

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(name, ...) ((__typeof__(&name))dlsym(library, #name))(__VA_ARGS__)

static bool use_and_unload(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) {
    fprintf(stderr, "%s\n", dlerror());
    return false;
  }
  afc_context *context = CALL(afc_open, NULL);
  afc_array line = CALL(afc_arange, context, 0, 200000, 1, AFC_I64);
  double sum = 0;
  if (CALL(afc_item, CALL(afc_sum, line, AFC_ALL_AXES, false), &sum) != AFC_OK)
    fprintf(stderr, "%s\n", CALL(afc_last_error, ));
  CALL(afc_close, context);
  return dlclose(library) == 0 && sum == 19999900000;
}

static bool can_fork(void) {
  pid_t child = fork();
  if (child == 0)
    _exit(0);
  int status;
  return waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv) {
  for (int round = 0; round < 2; round++)
    if (argc != 2 || !use_and_unload(argv[1]) || !can_fork())
      return 1;
  return 0;
}
