/* What this process has mapped. */
#pragma once

#include "base/util.h"

/* Fails with -EFAULT unless the whole range can be read, or written. A large one is not touched. */
MUST_USE int mappings_check(uint64_t address, uint64_t length, bool for_writing);
/* The same, but it brings the pages in however many they are. */
MUST_USE int mappings_populate(uint64_t address, uint64_t length, bool for_writing);
