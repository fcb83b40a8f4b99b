/* What the provider answers, and how its objects behave, whatever the link. */
#include "tests/provider/support/program.h"

extern const struct tap_test library_tests[], hint_tests[], endpoint_tests[],
	address_vector_tests[], settings_tests[], event_queue_tests[], conformance_tests[];

int main(int argc, char **argv)
{
	static const struct tap_test *const tables[] = {
		library_tests,	hint_tests,	   endpoint_tests,    address_vector_tests,
		settings_tests, event_queue_tests, conformance_tests,
	};

	return program_run("udp", tables, COUNT_OF(tables), argc, argv);
}
