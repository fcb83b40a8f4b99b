/* The threaded and waiting tests, for ThreadSanitizer: a report makes a test's process fail. */
#include <errno.h>
#include <string.h>

#include "tests/provider/support/program.h"

extern const struct tap_test thread_tests[], wait_tests[], scalable_tests[], worker_tests[],
	program_tests[];

int main(int argc, char **argv)
{
	static const struct tap_test *const tables[] = {thread_tests, wait_tests, scalable_tests,
							worker_tests, program_tests};
	const char *link = strstr(program_invocation_short_name, "udp") ? "udp" : "shm";

	return program_run(link, tables, COUNT_OF(tables), argc, argv);
}
