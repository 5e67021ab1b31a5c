/*
 * What the verbs face shows to `--check`. The checker is in preload/check, which only the checking
 * build of the library has.
 */
#pragma once

#include "base/util.h"

struct context;
struct handle;

struct checker {
	/* These are called inside the adapter. */
	void (*opened)(struct context *context);
	void (*closing)(struct context *context);
	void (*destroying)(struct handle *handle);

	/* These may be, and never enter it. A verb's name may lack its "ibv_". */
	void (*created)(struct handle *handle);
	void (*reregistered)(struct handle *handle);
	void (*freed)(struct handle *handle);
	void (*refused)(const char *verb, const struct handle *handle, int error_number);
};

extern const struct checker *checker;

#define CHECK(what, ...)                                                                           \
	do {                                                                                       \
		if (unlikely(checker))                                                             \
			checker->what(__VA_ARGS__);                                                \
	} while (0)
