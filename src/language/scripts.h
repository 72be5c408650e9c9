/* A context's parsed texts, found by their contents, and the machine that runs them. */
#ifndef AFC_LANGUAGE_SCRIPTS_H
#define AFC_LANGUAGE_SCRIPTS_H

#include <afc/afc.h>

typedef struct scripts scripts;

/* Makes `*cache` if it is NULL. The context is NULL if the arrays are all numbers. */
afc_status scripts_run(scripts **cache, afc_context *context, const char *text, size_t count,
                       const afc_array *arrays, afc_array *result);

void scripts_free(scripts *cache);

#endif
