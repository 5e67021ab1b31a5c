/* CRC-32C, the Castagnoli CRC of iSCSI and MPA (RFC 3720 12.1). */
#pragma once

#include "base/util.h"

/* The CRC of what gave `crc`, followed by these bytes. That of nothing is 0. */
uint32_t crc32c(uint32_t crc, const void *bytes, size_t size);

/* What crc32c() falls back on, where the CPU has no instruction for it. */
uint32_t crc32c_portable(uint32_t crc, const void *bytes, size_t size);
