#include "base/secret.h"
#include "tests/support/tap.h"

/* From the SipHash paper and its reference vectors: key and message count up from 0. */
static void siphash_gives_the_published_values(void)
{
	const struct braid_secret key = {{0x0706050403020100, 0x0f0e0d0c0b0a0908}};
	const uint8_t message[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};

	CHECK(braid_siphash(key, message, 0) == 0x726fdb47dd0e0e31);
	CHECK(braid_siphash(key, message, 8) == 0x93f5f5799a932462);
	CHECK(braid_siphash(key, message, 15) == 0xa129ca6149be45e5);
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {TAP_TEST(siphash_gives_the_published_values)};

	return tap_main(tests, 1, argc, argv);
}
