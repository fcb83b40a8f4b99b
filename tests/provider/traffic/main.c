/* Messages between endpoints, over the link that the program is named after: over-udp, say. */
#include <errno.h>
#include <string.h>

#include "tests/provider/support/program.h"

extern const struct tap_test call_tests[], size_tests[], matching_tests[], peek_tests[],
	completion_queue_tests[], completion_level_tests[], close_tests[], liveness_tests[],
	thread_tests[], rma_tests[], protection_tests[], atomic_tests[], contention_tests[],
	counter_tests[], multi_receive_tests[], source_tests[], bootstrap_port_tests[],
	wait_tests[], registration_tests[], depth_tests[], fork_tests[], connection_tests[],
	sharing_tests[], scalable_tests[], worker_tests[], datagram_tests[], huge_tests[],
	guest_tests[], shm_guest_tests[], udp_guest_tests[], shortage_tests[], greeting_tests[],
	shm_crowd_tests[], udp_crowd_tests[], udp_liveness_tests[], program_tests[];

int main(int argc, char **argv)
{
	static const struct tap_test none[] = {{0}};
	const char *dash = strrchr(program_invocation_short_name, '-');

	CHECK(dash);

	bool is_shm = !strcmp(dash, "-shm"), is_udp = !strcmp(dash, "-udp");
	const struct tap_test *const tables[] = {
		call_tests,
		size_tests,
		matching_tests,
		peek_tests,
		completion_queue_tests,
		completion_level_tests,
		close_tests,
		liveness_tests,
		thread_tests,
		rma_tests,
		protection_tests,
		atomic_tests,
		contention_tests,
		counter_tests,
		multi_receive_tests,
		source_tests,
		bootstrap_port_tests,
		wait_tests,
		depth_tests,
		fork_tests,
		connection_tests,
		sharing_tests,
		scalable_tests,
		worker_tests,
		program_tests,
		guest_tests,
		is_shm ? shm_guest_tests : none,
		is_shm ? shortage_tests : none,
		is_shm ? greeting_tests : none,
		is_shm ? shm_crowd_tests : none,
		is_udp ? udp_guest_tests : none,
		is_udp ? udp_crowd_tests : none,
		is_udp ? udp_liveness_tests : none,
		is_udp || !strcmp(dash, "-ud") ? datagram_tests : none,
		!strcmp(dash, "-rc") ? registration_tests : none,
		/* These need much memory, and run only by name. */
		argc > 1 ? huge_tests : none,
	};

	return program_run(dash + 1, tables, COUNT_OF(tables), argc, argv);
}
