/* Failed arrays: handles that carry a status and its message through a whole expression. */
#ifndef AFC_API_FAILURE_H
#define AFC_API_FAILURE_H

#include <afc/afc.h>

/* A failed array with this status and the thread's last error as its message. */
afc_array failed_array(afc_status status);

bool is_failed_array(afc_array a);

/* The status of a failed array. Its message becomes the thread's last error. */
afc_status failure_report(afc_array failed);

#endif
