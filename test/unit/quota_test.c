/* The CPU quota, read from the files of control groups that the test makes up. */
#include "core/quota.h"
#include "unit.h"

#include <limits.h>
#include <sys/stat.h>

static void put(const char *path, const char *contents) {
  char folder[256];
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
    snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
    mkdir(folder, 0700);
  }
  FILE *file = fopen(path, "w");
  assert_true(file && fputs(contents, file) >= 0 && fclose(file) == 0);
}

static void the_tightest_group_above_decides(void **state) {
  assert_int_equal(quota_cores(*state), INT_MAX);
  put("proc/self/cgroup", "0::/jobs/7\n");
  put("sys/fs/cgroup/jobs/7/cpu.max", "max 100000\n");
  assert_int_equal(quota_cores(*state), INT_MAX);
  put("sys/fs/cgroup/jobs/7/cpu.max", "250000 100000\n");
  assert_int_equal(quota_cores(*state), 3);
  put("sys/fs/cgroup/jobs/cpu.max", "200000 100000\n");
  assert_int_equal(quota_cores(*state), 2);
}

static void a_container_of_version_1_sees_its_group_at_the_top(void **state) {
  put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\nnonsense\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  put("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "1\n");
  put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1\n");
  assert_int_equal(quota_cores(*state), INT_MAX);
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  assert_int_equal(quota_cores(*state), 2);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, enter_new_folder, remove_folder)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(the_tightest_group_above_decides),
      TEST(a_container_of_version_1_sees_its_group_at_the_top),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
