#include "base/secret.h"

#include <string.h>

static uint64_t rotate(uint64_t value, unsigned bits)
{
	return value << bits | value >> (64 - bits);
}

static void mix_pairs(uint64_t *a, uint64_t *b, uint64_t *c, uint64_t *d, unsigned b_bits,
		      unsigned d_bits)
{
	*a += *b;
	*c += *d;
	*b = rotate(*b, b_bits) ^ *a;
	*d = rotate(*d, d_bits) ^ *c;
	*a = rotate(*a, 32);
}

static void stir(uint64_t state[4], unsigned rounds)
{
	while (rounds--) {
		mix_pairs(&state[0], &state[1], &state[2], &state[3], 13, 16);
		mix_pairs(&state[2], &state[1], &state[0], &state[3], 17, 21);
	}
}

uint64_t braid_siphash(struct braid_secret key, const void *data, size_t size)
{
	uint64_t state[4] = {key.words[0] ^ 0x736f6d6570736575, key.words[1] ^ 0x646f72616e646f6d,
			     key.words[0] ^ 0x6c7967656e657261, key.words[1] ^ 0x7465646279746573};

	for (size_t at = 0; at <= size; at += sizeof(uint64_t)) {
		uint64_t word = size - at < sizeof(word) ? (uint64_t)size << 56 : 0;

		if (at < size)
			memcpy(&word, (const char *)data + at, braid_min(size - at, sizeof(word)));
		state[3] ^= word;
		stir(state, 2);
		state[0] ^= word;
	}
	state[2] ^= 0xff;
	stir(state, 4);
	return state[0] ^ state[1] ^ state[2] ^ state[3];
}

struct braid_secret braid_secret_from(const void *auth_key, size_t size)
{
	struct braid_secret secret = {0};

	for (unsigned i = 0; auth_key && size && i < BRAID_COUNT(secret.words); i++)
		secret.words[i] = braid_siphash((struct braid_secret){{i}}, auth_key, size);
	return secret;
}

uint64_t braid_secret_sign(struct braid_secret secret, const void *data, size_t size)
{
	return secret.words[0] || secret.words[1] ? braid_siphash(secret, data, size) : 0;
}

void braid_secret_sign_packet(struct braid_secret secret, void *packet, size_t size)
{
	uint64_t signature = braid_secret_sign(secret, packet, size);

	memcpy((char *)packet + size, &signature, sizeof(signature));
}

bool braid_secret_verify_packet(struct braid_secret secret, const void *packet, size_t size)
{
	uint64_t signature;

	memcpy(&signature, (const char *)packet + size, sizeof(signature));
	return signature == braid_secret_sign(secret, packet, size);
}
