/* On a node, long messages come to be copied once or twice, whichever the host does faster. */
#include "tests/sim/scenarios/stage.h"

#define ROUNDS 100
#define EAGER_SIZE (64 * BRAID_KIB)
#define RENDEZVOUS_SIZE (256 * BRAID_KIB)

static size_t message_size;

static void stage(size_t size, uint64_t cma_ns)
{
	stage_ranks(STAGE_SHM, 2);
	stage_host(0)->cma_ns = cma_ns;
	sim_ranks[0].has_one_thread = sim_ranks[1].has_one_thread = true;
	message_size = size;
}

static void play(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(ROUNDS, message_size);
}

static uint64_t messages_copied_once(void)
{
	return (sim_statistic(sim_ranks[1].process, "shm", "read_bytes") +
		sim_statistic(sim_ranks[0].process, "shm", "written_bytes")) /
	       message_size;
}

SIM_TEST(long_messages_are_copied_twice_where_the_kernel_is_slow, 4)
{
	stage(sim_current_seed() % 2 ? EAGER_SIZE : RENDEZVOUS_SIZE, BRAID_MS);
	sim_run_job(play, 10 * BRAID_SECOND);
	CHECK(messages_copied_once() && messages_copied_once() < ROUNDS / 4);
}

SIM_TEST(long_messages_are_copied_once_where_the_kernel_is_fast, 4)
{
	stage(RENDEZVOUS_SIZE, 0);
	sim_run_job(play, 10 * BRAID_SECOND);
	CHECK(messages_copied_once() > ROUNDS * 3 / 4);
}

static void compute_after_each_send(void)
{
	play();
	for (int round = 0; round < ROUNDS; round++) {
		if (sim_my_rank() == 1) {
			sim_await(SIM_RECEIVE(.peer = 0, .size = message_size));
			continue;
		}

		struct sim_operation *send = SIM_SEND(.peer = 1, .size = message_size);
		sim_sleep(50 * BRAID_MS);
		sim_await(send);
	}
}

SIM_TEST(receiver_stops_asking_a_computing_sender_for_streams, 2)
{
	stage(RENDEZVOUS_SIZE, 100 * BRAID_US);
	sim_run_job(compute_after_each_send, 20 * BRAID_SECOND);
	CHECK(messages_copied_once() > ROUNDS);
}
