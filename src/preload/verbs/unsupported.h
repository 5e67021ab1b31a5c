/*
 * Defines a verb that fails with EOPNOTSUPP, in the way that its man page gives. It reads no
 * argument, so it needs no prototype, and must not be used where verbs.h is included.
 */
#pragma once

#include <errno.h>

#include "base/util.h"

/* Sets errno, and returns it. */
int unsupported_errno(void);

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and statements
#define DEFINE_STUB(type, name, body)                                                              \
	EXPORT type name(void);                                                                    \
	type name(void)                                                                            \
	{                                                                                          \
		body;                                                                              \
	}
// NOLINTEND(bugprone-macro-parentheses)

#define DOES_NOTHING(name) DEFINE_STUB(void, name, )
#define GIVES_ERRNO(name) DEFINE_STUB(int, name, return unsupported_errno())
#define GIVES_MINUS_ONE(name) DEFINE_STUB(int, name, unsupported_errno(); return -1)
#define GIVES_NULL(name) DEFINE_STUB(void *, name, unsupported_errno(); return NULL)
