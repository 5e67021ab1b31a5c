/*
 * A program built with AddressSanitizer refuses to start if anything is loaded before that. `nohca
 * run` says in ASAN_OPTIONS that this is all right, but test scripts set that variable themselves.
 * The sanitizer asks here first, unless the program has defaults of its own.
 */
#include "preload/kernel/hook.h"

__attribute__((no_sanitize("address"))) EXPORT_AS(const char *, __asan_default_options, (void))
{
	return "verify_asan_link_order=0";
}
