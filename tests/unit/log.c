#include "base/log.h"

#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/tap.h"

/* A launcher forwards each write by itself. This kind of socket keeps them apart too. */
static void a_long_notice_is_one_write(void)
{
	char line[2048];
	int ends[2];

	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	CHECK_EQ(dup2(ends[0], STDERR_FILENO), STDERR_FILENO);
	braid_notice("%0900d", 0);

	ssize_t size = read(ends[1], line, sizeof(line));
	CHECK(size > 900 && !strncmp(line + size - 3, "Z)\n", 3) && !strncmp(line, "braid: 00", 9));
}

int main(int argc, char **argv)
{
	static const struct tap_test tests[] = {TAP_TEST(a_long_notice_is_one_write)};

	return tap_main(tests, 1, argc, argv);
}
