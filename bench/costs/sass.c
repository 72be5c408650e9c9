/* Runs cuobjdump on a cubin, and counts opcodes in its listing. */
#include "sass.h"

#include "harness/die.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

char *disassemble(cubin code) {
  FILE *binary = tmpfile(), *output = tmpfile();
  if (!binary || !output || fwrite(code.data, code.size, 1, binary) != 1 || fflush(binary) != 0)
    err(1, "cannot write a temporary file");
  char path[64];
  snprintf(path, sizeof path, "/dev/fd/%d", fileno(binary));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
  pid_t child;
  char *arguments[] = {"cuobjdump", "--dump-sass", path, NULL}, *listing = NULL;
  int error = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ), status;
  posix_spawn_file_actions_destroy(&actions);
  if (error != ENOENT) {
    size_t size = 0;
    if (error || waitpid(child, &status, 0) < 0 || status != 0 || fseek(output, 0, SEEK_SET) != 0 ||
        getdelim(&listing, &size, '\0', output) < 0)
      die("cuobjdump could not disassemble the kernels");
  }
  fclose(binary);
  fclose(output);
  return listing;
}

/* In a listing, an opcode follows a space, and no operand is spelled like one. */
static int count_opcode(const char *begin, const char *end, const char *opcode, size_t length) {
  int count = 0;
  for (const char *at = begin; (at = memmem(at, end - at, opcode, length)); at += length)
    count += at[-1] == ' ';
  return count;
}

bool has_instructions(const char *listing, const char *kernel, const char *wanted, int steps) {
  char heading[128];
  snprintf(heading, sizeof heading, "Function : %s\n", kernel);
  const char *begin = strstr(listing, heading);
  if (!begin)
    return false;
  const char *end = strstr(begin + 1, "Function : ");
  if (!end)
    end = begin + strlen(begin);
  while (*wanted) {
    int found = 0;
    do {
      wanted += strspn(wanted, "| ");
      size_t length = strcspn(wanted, "|* ");
      found += length ? count_opcode(begin, end, wanted, length) : 0;
      wanted += length;
    } while (*wanted == '|');
    if (found < steps * (*wanted == '*' ? strtol(wanted + 1, NULL, 10) : 1))
      return false;
    wanted += strcspn(wanted, " ");
  }
  return true;
}
