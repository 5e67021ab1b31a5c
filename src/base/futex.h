/* Sleeping on a word of memory, which may be shared between processes. */
#pragma once

#include <stdatomic.h>

#include "base/util.h"

#define FUTEX_EVERYONE UINT32_MAX

/* Sleeps for a while at most, if the word still holds `seen`. */
void futex_nap(_Atomic uint32_t *word, uint32_t seen, uint64_t timeout_ns);

/*
 * Sleeps, if the word still holds `seen`, until a wake-up names one of `bits`. It is a cancellation
 * point and treats signals as read() does: -EINTR, unless the handler has SA_RESTART.
 */
int futex_sleep(_Atomic uint32_t *word, uint32_t seen, uint32_t bits);

/* Returns how many woke. */
int futex_wake(_Atomic uint32_t *word, int most, uint32_t bits);
