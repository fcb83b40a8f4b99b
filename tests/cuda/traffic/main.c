/*
 * Traffic from and to a GPU, over the link that the program is named after. It uses only the calls
 * of CUDA's driver, so it runs on a real one as it does on the stand-in.
 */
#include <errno.h>
#include <string.h>

#include "tests/cuda/traffic/placed.h"

int main(int argc, char **argv)
{
	static const struct tap_test none[] = {{0}};
	const char *dash = strrchr(program_invocation_short_name, '-');

	CHECK(dash);

	const struct tap_test *const tables[] = {
		message_tests,
		!strcmp(dash, "-shm") ? shm_message_tests : none,
		access_tests,
		application_tests,
		/* These measure, and run only by name. */
		argc > 1 ? speed_tests : none,
	};

	return program_run(dash + 1, tables, COUNT_OF(tables), argc, argv);
}
