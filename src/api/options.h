/* Options, and the environment variables that set their defaults. */
#ifndef AFC_API_OPTIONS_H
#define AFC_API_OPTIONS_H

#include "api/context.h"

/* Decimal digits and nothing else. */
bool parse_count(const char *digits, int64_t *count);

afc_status options_from_environment(context *c);

/* Whether the disk cache that the environment names has any kernel for this hardware. */
bool cache_serves(const char *hardware);

#endif
