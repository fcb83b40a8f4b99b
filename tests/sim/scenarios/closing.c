/* How long a close waits, for whom, and what it leaves behind at either end. */
#include "tests/sim/scenarios/stage.h"

#define PATIENCE_NS (20 * BRAID_SECOND)

static void send_and_leave_early(void)
{
	sim_open();
	stage_warm_up();
	if (sim_my_rank() == 1) {
		sim_sleep(5 * PATIENCE_NS);
		CHECK(!sim_await(SIM_RECEIVE(.peer = 0, .size = SIM_MIB)));
		return;
	}
	SIM_SEND(.peer = 1, .size = SIM_MIB);
	CHECK(sim_close() > 4 * PATIENCE_NS);
	CHECK_EQ(sim_count_notices(sim_self(), "is closing, and waits"), 1);
}

SIM_TEST(close_waits_for_a_late_receiver_and_says_so, 8)
{
	stage_ranks(stage_any_link(), 2);
	sim_run_job(send_and_leave_early, 200 * BRAID_SECOND);
}

static void close_on_stopped_peer(void)
{
	sim_open();
	stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 1)
		sim_poll_for(UINT32_MAX);
	sim_stop(sim_ranks[1].process, 100 * BRAID_SECOND);
	SIM_SEND(.peer = 1, .size = SIM_MIB);

	uint64_t took_ns = sim_close();
	CHECK(took_ns >= PATIENCE_NS && took_ns < PATIENCE_NS + 2 * BRAID_SECOND);
	CHECK_EQ(sim_count_notices(sim_self(), "messages to it may be lost"), 1);
	sim_kill_rank(1);
}

SIM_TEST(close_gives_up_on_a_stopped_peer_after_its_patience, 8)
{
	stage_ranks(stage_any_link(), 2);
	sim_run_job(close_on_stopped_peer, 200 * BRAID_SECOND);
}

static void receive_only_and_close(void)
{
	sim_open();
	if (sim_my_rank() == 1) {
		CHECK(!sim_await(SIM_RECEIVE(.peer = SIM_ANY_RANK, .size = 8)));
		return;
	}

	struct sim_operation *receive = SIM_RECEIVE(.peer = 1, .size = 8);
	CHECK(!sim_await(SIM_SEND(.peer = 1, .size = 8)));
	sim_poll_for(3 * BRAID_SECOND);
	CHECK(!receive->completed_at);
	CHECK_EQ(sim_count_notices(sim_self(), "died"), 0);
	sim_cancel_receive(receive);
}

SIM_TEST(peer_that_only_received_closes_in_good_order, 8)
{
	stage_ranks(sim_current_seed() % 2 ? STAGE_SHM : stage_network_link(), 2);
	sim_run_job(receive_only_and_close, 60 * BRAID_SECOND);
}

static void visit_a_sleeper(void)
{
	const int visits = 200;
	uint64_t closing_ns = 0;

	sim_open();
	if (sim_my_rank() == 1) {
		sim_sleep(10 * BRAID_SECOND);
		for (int i = 0; i < visits; i++)
			CHECK(!sim_await(SIM_RECEIVE(.peer = SIM_ANY_RANK, .size = 8)));
		return;
	}
	for (int i = 0; i < visits; i++) {
		CHECK(!sim_await(SIM_SEND(.peer = 1, .size = 8)));
		closing_ns += sim_close();
		/* Long enough for the peer's thread to go back to long naps. */
		sim_sleep(10 * BRAID_MS);
		sim_open();
	}
	CHECK(closing_ns < visits * BRAID_MS);
}

SIM_TEST(closes_do_not_each_wait_out_the_nap_of_a_peer, 2)
{
	stage_ranks(STAGE_UDP, 2);
	sim_run_job(visit_a_sleeper, 60 * BRAID_SECOND);
}

/* The driver holds one endpoint at a time, so the caller takes this one over. */
static struct fid_ep *take_connection(bool opens_another)
{
	struct fid_ep *connection = sim_me()->ep;

	sim_me()->ep = sim_me()->rx_ep = NULL;
	if (opens_another)
		CHECK(!(sim_my_rank() ? sim_accept() : sim_connect()));
	return connection;
}

static void close_two_connections(void)
{
	sim_open();

	struct fid_ep *connections[] = {take_connection(true), take_connection(false)};
	sim_barrier();
	if (sim_my_rank() == 1)
		sim_sleep(100 * BRAID_SECOND);
	sim_kill_rank(1);

	uint64_t start_ns = sim_now();
	for (int i = 0; i < 2; i++)
		SIM_MUST(fi_inject(connections[i], "", 1, 0));
	for (int i = 0; i < 2; i++)
		SIM_MUST(fi_close(&connections[i]->fid));
	sim_close();
	CHECK(sim_now() - start_ns < PATIENCE_NS + 2 * BRAID_SECOND);
}

SIM_TEST(two_connections_to_a_dead_peer_share_one_wait, 6)
{
	stage_connection(stage_network_link());
	sim_ranks[0].tolerates_orphan_errors = true;
	sim_run_job(close_two_connections, 200 * BRAID_SECOND);
}

#define GIVEN_UP 3
#define CHUNKY_SIZE (8 * SIM_KIB)
#define CHUNKY_COUNT 16

static void inject_chunks(struct fid_ep *connection)
{
	static char bytes[CHUNKY_SIZE];

	for (int i = 0; i < CHUNKY_COUNT; i++)
		SIM_MUST(fi_inject(connection, bytes, sizeof(bytes), 0));
}

static void give_up_and_go_on(void)
{
	struct fid_ep *connections[GIVEN_UP];

	sim_open();
	for (int i = 0; i < GIVEN_UP; i++)
		connections[i] = take_connection(true);
	sim_poll_for(50 * BRAID_MS);
	sim_barrier();
	if (sim_my_rank() == 0) {
		sim_stop(sim_ranks[1].process, 10 * BRAID_SECOND);
		for (int i = 0; i < GIVEN_UP; i++)
			inject_chunks(connections[i]);
	} else {
		sim_sleep(12 * BRAID_SECOND);
	}
	for (int i = 0; i < GIVEN_UP; i++)
		SIM_MUST(fi_close(&connections[i]->fid));
	sim_sleep(15 * BRAID_SECOND - sim_now());
	for (int i = 0; i < 100 && sim_my_rank() == 0; i++) {
		inject_chunks(sim_me()->ep);
		sim_sleep(20 * BRAID_MS);
	}
	sim_barrier();
}

/* With no chunk left, each of these messages would be cut into two frames. */
SIM_TEST(chunks_return_from_peers_that_were_given_up, 1)
{
	stage_connection(STAGE_SHM);
	stage_set_timeout("1");
	sim_ranks[0].tolerates_orphan_errors = true;
	sim_run_job(give_up_and_go_on, 200 * BRAID_SECOND);
	CHECK(sim_statistic(sim_ranks[0].process, "shm", "messages") < 110 * CHUNKY_COUNT);
}
