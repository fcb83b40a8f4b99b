#include "base/fingerprint.h"

#include <inttypes.h>
#include <stdio.h>

#define POSIX_POLYNOMIAL 0x04c11db7U

static uint32_t add_byte(const uint32_t table[256], uint32_t crc, uint8_t byte)
{
	return crc << 8 ^ table[crc >> 24 ^ byte];
}

bool braid_fingerprint(const char *path, char text[BRAID_FINGERPRINT_SIZE])
{
	FILE *file = fopen(path, "re");
	uint32_t table[256], crc = 0;
	uint64_t size = 0;

	if (!file)
		return false;
	for (uint32_t byte = 0; byte < 256; byte++) {
		table[byte] = byte << 24;
		for (int bit = 0; bit < 8; bit++)
			table[byte] = table[byte] << 1 ^ (table[byte] >> 31 ? POSIX_POLYNOMIAL : 0);
	}
	for (int byte; (byte = getc_unlocked(file)) != EOF; size++)
		crc = add_byte(table, crc, byte);
	for (uint64_t rest = size; rest; rest >>= 8)
		crc = add_byte(table, crc, rest);
	snprintf(text, BRAID_FINGERPRINT_SIZE, "%" PRIu32 "-%" PRIu64, ~crc, size);

	bool is_whole = !ferror(file);
	fclose(file);
	return is_whole;
}
