/* What a compiler printed. */
#ifndef AFC_KERNEL_DIAGNOSTICS_H
#define AFC_KERNEL_DIAGNOSTICS_H

/* From the line of its first error on, if warnings come before: they could fill a whole message. */
const char *past_warnings(const char *log);

#endif
