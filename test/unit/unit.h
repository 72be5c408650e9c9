/* cmocka, after the headers that it needs. */
#ifndef AFC_TEST_UNIT_H
#define AFC_TEST_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#endif
