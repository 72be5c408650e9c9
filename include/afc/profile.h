/* Where a program's time goes. AFC_LOG=profile prints the same at afc_close, with no call. */
#ifndef AFC_PROFILE_H
#define AFC_PROFILE_H

#include <afc/context.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Times every launch from here on, on the device's own clock. It discards a profile that is
 * running. */
afc_status afc_profile_start(afc_context *context);

/* Waits, ends the profile, and writes its kernels by total time: for each the launches, the bytes
 * moved per second, its operations and why its result was stored. Then comes the time spent
 * planning and compiling. If the file cannot be written, the profile goes on. */
afc_status afc_profile_stop(afc_context *context, FILE *out);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
