/* Lets go of other libraries' memory, once no window sees it and the queued work is done with it.
 */
#ifndef AFC_API_IMPORTS_H
#define AFC_API_IMPORTS_H

#include "api/context.h"

/* Never waits. */
void imports_collect(context *c);

/* The device must be idle, and all windows gone. */
void imports_close(context *c);

#endif
