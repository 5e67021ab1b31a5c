/* An MTU as InfiniBand codes it, which is enum ibv_mtu. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MTU_CODE_256 = 1, MTU_CODE_4096 = 5 };

static inline bool mtu_code_is_valid(unsigned code)
{
	return code >= MTU_CODE_256 && code <= MTU_CODE_4096;
}

static inline unsigned mtu_shift(uint8_t code)
{
	return 7U + code;
}

static inline uint32_t mtu_bytes(uint8_t code)
{
	return UINT32_C(1) << mtu_shift(code);
}

/* For a power of two from 256 to 4096. */
static inline uint8_t mtu_code_of(uint32_t bytes)
{
	return (uint8_t)__builtin_ctz(bytes / 128);
}
