/* An application's auth_key, and keyed hashes by which two endpoints show that they share one. */
#ifndef BRAID_BASE_SECRET_H
#define BRAID_BASE_SECRET_H

#include "base/common.h"

#define BRAID_AUTH_KEY_MAX 1024
#define BRAID_SIGNATURE_SIZE sizeof(uint64_t)

/* All zeroes is no key. */
struct braid_secret {
	uint64_t words[2];
};

/* SipHash-2-4, by Aumasson and Bernstein. */
uint64_t braid_siphash(struct braid_secret key, const void *data, size_t size);
BRAID_EXPORT struct braid_secret braid_secret_from(const void *auth_key, size_t size);
/* 0 with no key. */
uint64_t braid_secret_sign(struct braid_secret secret, const void *data, size_t size);

/* These two put the signature of a packet after its `size` bytes, and check it there. */
void braid_secret_sign_packet(struct braid_secret secret, void *packet, size_t size);
bool braid_secret_verify_packet(struct braid_secret secret, const void *packet, size_t size);

static inline bool braid_secrets_are_equal(struct braid_secret a, struct braid_secret b)
{
	return a.words[0] == b.words[0] && a.words[1] == b.words[1];
}

#endif
