/* The CPU time that the process's control groups allow it, as in a container. */
#ifndef AFC_CORE_QUOTA_H
#define AFC_CORE_QUOTA_H

/* In cores, rounded up; INT_MAX for no limit. /proc and /sys are looked for under `root`. */
int quota_cores(const char *root);

#endif
