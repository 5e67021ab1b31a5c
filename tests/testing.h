/* cmocka, after the headers that it needs before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The exit status by which a whole test program tells CTest that it cannot run here. */
enum { TEST_SKIPPED = 77 };
