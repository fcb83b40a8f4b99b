/* A test for each way in which one can end. The scripts suite checks how they are reported. */
#include <stdlib.h>

#include "tests/support/tap.h"

static void passes(void)
{
	CHECK_EQ(1 + 1, 2);
}

static void fails(void)
{
	CHECK_EQ(1 + 1, 3);
}

static void skips(void)
{
	tap_skip("for this reason");
}

static void exits_like_a_skip(void)
{
	exit(77);
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {TAP_TEST(passes), TAP_TEST(fails), TAP_TEST(skips),
						TAP_TEST(exits_like_a_skip)};

	return tap_main(tests, sizeof(tests) / sizeof(*tests), argc, argv);
}
