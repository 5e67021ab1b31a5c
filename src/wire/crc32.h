/* The CRC-32 of Ethernet and of the ICRC. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Continues `crc`, which is 0 at the start. */
uint32_t crc32_update(uint32_t crc, const uint8_t *bytes, size_t size);
