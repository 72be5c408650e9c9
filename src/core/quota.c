#include "core/quota.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/integers.h"

/* The first two numbers of a file. Those that it lacks, and the word "max", are 0. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
  char path[PATH_MAX + NAME_MAX], line[64] = "", *rest;
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file && !fgets(line, sizeof line, file))
    line[0] = '\0';
  if (file)
    fclose(file);
  numbers[0] = strtoll(line, &rest, 10);
  numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t cores_of_group(const char *folder, int version) {
  int64_t limit[3]; /* the quota, and its period */
  read_numbers(folder, version == 2 ? "cpu.max" : "cpu.cfs_quota_us", limit);
  if (version == 1 && limit[0] > 0)
    read_numbers(folder, "cpu.cfs_period_us", limit + 1);
  return limit[0] > 0 && limit[1] > 0 ? ceil_div(limit[0], limit[1]) : INT_MAX;
}

/* Any group above may have a limit. A container may see its own group as the topmost. */
static int64_t cores_of_groups(const char *root, const char *group, int version) {
  char folder[PATH_MAX];
  int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, version == 1 ? "/cpu" : "");
  snprintf(folder + top, sizeof folder - (size_t)top, "%s/", group);
  int64_t cores = INT_MAX;
  for (char *slash; (slash = strrchr(folder + top, '/'));) {
    *slash = '\0';
    cores = min64(cores, cores_of_group(folder, version));
  }
  return cores;
}

int quota_cores(const char *root) {
  char line[PATH_MAX];
  snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
  FILE *groups = fopen(line, "re");
  int64_t cores = INT_MAX;
  while (groups && fgets(line, sizeof line, groups)) { /* number:controllers:group */
    char *group = line;
    strsep(&group, ":");
    char *controllers = strsep(&group, ":");
    if (!group)
      continue;
    group[strcspn(group, "\n")] = '\0';
    for (const char *name; (name = strsep(&controllers, ","));)
      if (!*name || strcmp(name, "cpu") == 0)
        cores = min64(cores, cores_of_groups(root, group, *name ? 1 : 2));
  }
  if (groups)
    fclose(groups);
  return (int)cores;
}
