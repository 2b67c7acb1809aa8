/* digest.h - quick hashes, to notice change and to spread numbers out. They are no defence against a chosen input. */
#pragma once
#include <stddef.h>
#include <stdint.h>

constexpr uint64_t GOLDEN_RATIO = 0x9E37'79B9'7F4A'7C15; /* a multiplier that mixes bits well */

static inline uint64_t digest_add(uint64_t digest, uint64_t value)
{
	digest = (digest ^ value) * GOLDEN_RATIO + 1;
	return digest ^ digest >> 29;
}

static inline uint64_t digest_bytes(uint64_t digest, const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		digest = digest_add(digest, ((const uint8_t *)bytes)[i]);
	return digest;
}
