/* Environment variables, scratch files and other processes, each undone when the test ends. */
#include "test.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct variable {
  const char *name, *value;
} variable;

static void put_variable(void *argument) {
  const variable *v = argument;
  if (v->value)
    setenv(v->name, v->value, true);
  else
    unsetenv(v->name);
}

void set_variable(const char *name, const char *value) {
  const char *old_value = getenv(name);
  variable *old = temporary(sizeof *old);
  *old = (variable){name, old_value ? format_text("%s", old_value) : NULL};
  at_test_end(put_variable, old);
  put_variable(&(variable){name, value});
}

/* ---- Files ---- */

static char *scratch_folder;

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
  (void)info, (void)type, (void)walk;
  return remove(path);
}

static void remove_scratch_folder(void *folder) {
  nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
  scratch_folder = NULL;
}

const char *scratch_path(const char *name) {
  if (!scratch_folder) {
    const char *parent = getenv("TMPDIR");
    scratch_folder = mkdtemp((char *)format_text("%s/afc-test-XXXXXX", parent ? parent : "/tmp"));
    assert_non_null(scratch_folder);
    at_test_end(remove_scratch_folder, scratch_folder);
  }
  return format_text("%s/%s", scratch_folder, name);
}

const char *write_file(const char *name, const char *text) {
  const char *path = scratch_path(name);
  int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0700);
  assert_int_equal(write(file, text, strlen(text)), strlen(text));
  close(file);
  return path;
}

const char *read_file(const char *path) {
  int file = open(path, O_RDONLY);
  struct stat info;
  if (file < 0 || fstat(file, &info) != 0)
    fail_at(HERE, "cannot read %s", path);
  char *text = temporary(info.st_size + 1);
  assert_int_equal(read(file, text, info.st_size), info.st_size);
  close(file);
  return text;
}

int count_of_files(const char *folder) {
  DIR *listing = opendir(folder);
  int count = -2; /* itself and its parent */
  while (listing && readdir(listing))
    count++;
  assert_true(listing && closedir(listing) == 0);
  return count;
}

void wrap_compiler(const char *name, const char *commands) {
  const char *usual = getenv("AFC_CC");
  const char *script =
      format_text("#!/bin/sh\n%s\nexec '%s' \"$@\"\n", commands, usual && *usual ? usual : "cc");
  set_variable("AFC_CC", write_file(name, script));
}

/* ---- Processes ---- */

process start_program(const char *const *arguments) {
  static int started_count;
  process started = {0, scratch_path(format_text("output-%d", started_count++))};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, started.output_path, O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  int error =
      posix_spawnp(&started.id, arguments[0], &actions, NULL, (char *const *)arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error)
    fail_at(HERE, "cannot run %s: %s", arguments[0], strerror(error));
  return started;
}

process start_child(const char *name) {
  return start_program((const char *[]){"/proc/self/exe", "--child", name, NULL});
}

const char *finish(process started, int exit_status) {
  int status = 0;
  assert_int_equal(waitpid(started.id, &status, 0), started.id);
  const char *output = read_file(started.output_path);
  if (!WIFEXITED(status) || WEXITSTATUS(status) != exit_status)
    fail_at(HERE, "a process ended with wait status %#x, after printing:\n%s", status, output);
  return output;
}
