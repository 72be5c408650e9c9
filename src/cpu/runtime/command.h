/* Runs the C compiler as a child process, without a shell. */
#ifndef AFC_CPU_RUNTIME_COMMAND_H
#define AFC_CPU_RUNTIME_COMMAND_H

#include "cpu/runtime/folder.h"

typedef struct command {
  const char *words[32];
  int count;
} command;

void command_add(command *c, const char *const *words);
#define ADD(c, ...) command_add(c, (const char *const[]){__VA_ARGS__, NULL})

/* Writes the source into the folder, adds the output's path to the command, and runs it. */
afc_status command_run(command *c, const folder *f, const char *source, binary *output);

#endif
