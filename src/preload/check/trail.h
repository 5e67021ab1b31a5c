/* Where in the program something was called. */
#pragma once

#include "control/remark.h"

enum { TRAIL_DEPTH = 16 };

/* Return addresses, innermost first. */
struct trail {
	void *addresses[TRAIL_DEPTH];
	int depth;
};

/* The first call loads the unwinder, so it is made with no lock held. */
void trail_take(struct trail *trail);

/* The frames that are the program's: neither ours nor librdmacm's. */
void trail_describe(const struct trail *trail, struct site *site);

/* Whether the code is ours, libc's or a sanitizer's. */
bool trail_is_runtime(const void *code);
bool trail_same_module(const void *code, const void *other);
/* What a library's file has in place of `code`. */
bool trail_read_original(const void *code, void *bytes, size_t size);

/* Whether librdmacm made the call. */
bool trail_is_rdmacms(const struct trail *trail);
