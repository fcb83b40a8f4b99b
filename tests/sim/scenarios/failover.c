/* Rails that fail and return, and what the user sees of it. */
#include "tests/sim/model/outage.h"
#include "tests/sim/scenarios/stage.h"

#define BYTES_PER_US 1000
#define MESSAGE_SIZE (2 * SIM_MIB)
#define RETURN_NS (10 * BRAID_SECOND)

static int failing_rail;

static void warm_up_all_rails(void)
{
	sim_open();
	stage_warm_up();
	/* The second rail's handshake may wait behind the whole of the first round. */
	stage_ping_pong(2, MESSAGE_SIZE);
	sim_barrier();
}

static void check_carries_its_share(int rail)
{
	/* A new lane has yet to show its speed and to open its window. */
	stage_ping_pong(2, MESSAGE_SIZE);

	uint64_t bytes = stage_rail_bytes(rail);
	stage_ping_pong(1, MESSAGE_SIZE);
	CHECK(stage_rail_bytes(rail) - bytes > MESSAGE_SIZE / 2);
}

static size_t count_lines(int rank)
{
	return sim_ranks[rank].process->notices.count -
	       sim_count_notices(sim_ranks[rank].process, "stats ");
}

static void lose_and_regain_a_rail(void)
{
	static struct sim_nic *victim;
	struct sim_request request = {.peer = 1 - sim_my_rank(), .size = MESSAGE_SIZE};

	warm_up_all_rails();

	uint64_t start_ns = sim_now();
	sim_start_send(request);
	sim_start_receive(request);
	if (sim_my_rank() == 0) {
		sim_poll_for(sim_below(500 * BRAID_US));
		victim = stage_nic(sim_below(2), failing_rail);
		sim_start_outage(victim, sim_below(SIM_OUTAGE_KINDS), SIM_FOR_GOOD);
	}
	sim_await_all();
	stage_ping_pong(1, MESSAGE_SIZE);
	CHECK(sim_now() - start_ns < BRAID_SECOND);
	stage_chat_for(2 * BRAID_SECOND, 8);

	/* A rank that sends nothing on the rail need not notice. */
	size_t lines = count_lines(sim_my_rank());
	CHECK(lines <= 1 && count_lines(0) + count_lines(1) >= 1);
	sim_barrier();
	sim_end_outage(victim);
	stage_chat_for(RETURN_NS, 8);
	check_carries_its_share(failing_rail);
	CHECK_EQ(count_lines(sim_my_rank()), 2 * lines);
	sim_barrier();
}

SIM_TEST(failed_rdma_rail_is_left_and_used_again, 16)
{
	stage_rails(STAGE_RC, 2, BYTES_PER_US);
	failing_rail = sim_below(2);
	sim_run_job(lose_and_regain_a_rail, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_UDP_BYTES) < MESSAGE_SIZE / 10);
}

SIM_TEST(failed_udp_rail_is_left_and_used_again, 8)
{
	stage_rails(STAGE_UDP, 2, BYTES_PER_US);
	failing_rail = sim_below(2);
	sim_run_job(lose_and_regain_a_rail, 60 * BRAID_SECOND);
}

static void start_without_a_rail(void)
{
	warm_up_all_rails();
	CHECK(sim_now() < BRAID_SECOND);
	sim_barrier();
	sim_end_outage(stage_nic(1, failing_rail));
	stage_chat_for(RETURN_NS, 8);
	check_carries_its_share(failing_rail);
}

SIM_TEST(rail_that_is_dead_at_the_start_joins_later, 12)
{
	stage_rails(sim_one_in(3) ? STAGE_UDP : STAGE_RC, 2, BYTES_PER_US);
	failing_rail = sim_below(2);
	sim_start_outage(stage_nic(1, failing_rail), sim_below(SIM_OUTAGE_KINDS), SIM_FOR_GOOD);
	sim_run_job(start_without_a_rail, 60 * BRAID_SECOND);
}

static void lose_datagram_queue_pair(void)
{
	warm_up_all_rails();
	if (sim_my_rank() == 0)
		CHECK(sim_verbs_break_all(stage_device(sim_below(2), 0), IBV_QPT_UD));
	stage_ping_pong(2, MESSAGE_SIZE);
	CHECK(sim_now() < BRAID_SECOND);
}

SIM_TEST(failed_datagram_queue_pair_is_repaired, 4)
{
	stage_rails(STAGE_UD, 1, BYTES_PER_US);
	stage_device(0, 0)->soft = stage_device(1, 0)->soft = sim_one_in(2);
	sim_run_job(lose_datagram_queue_pair, 60 * BRAID_SECOND);
}

static void first_send_without_an_address(void)
{
	sim_open();
	sim_barrier();
	if (sim_my_rank() == 0)
		sim_verbs_withdraw_gids(stage_device(0, 0));
	sim_poll_for(100 * BRAID_MS);
	SIM_SEND(.peer = 1 - sim_my_rank(), .size = 8);
	SIM_RECEIVE(.peer = 1 - sim_my_rank(), .size = 8);
	sim_poll_for(100 * BRAID_MS);
	if (sim_my_rank() == 0)
		sim_verbs_restore_gids(stage_device(0, 0));
	sim_await_all();
	sim_barrier();
}

SIM_TEST(first_contact_waits_for_a_lost_address, 2)
{
	stage_rails(STAGE_UD, 1, BYTES_PER_US);
	sim_run_job(first_send_without_an_address, 5 * BRAID_SECOND);
}

static void put_out_rdma(uint64_t duration_ns)
{
	enum sim_outage_kind kind = sim_below(SIM_OUTAGE_KINDS);
	int rank = sim_below(2);

	for (int rail = 0; rail < 2 && sim_my_rank() == 0; rail++)
		sim_start_outage(stage_nic(rank, rail), kind, duration_ns);
}

static void lose_and_regain_all_rdma(void)
{
	warm_up_all_rails();
	put_out_rdma(5 * BRAID_SECOND);
	stage_ping_pong(1, MESSAGE_SIZE);
	CHECK(sim_now() < 2 * BRAID_SECOND);
	CHECK(sim_count_notices(sim_ranks[0].process, "UDP") +
	      sim_count_notices(sim_ranks[1].process, "UDP"));
	stage_chat_for(5 * BRAID_SECOND + RETURN_NS, 8);

	uint64_t udp_bytes = sim_total(SIM_UDP_BYTES);
	check_carries_its_share(0);
	check_carries_its_share(1);
	CHECK(sim_total(SIM_UDP_BYTES) - udp_bytes < MESSAGE_SIZE / 10);
	CHECK(sim_count_notices(sim_self(), "UDP") <= 1);
}

SIM_TEST(udp_carries_the_job_while_every_rdma_rail_is_gone, 6)
{
	stage_rails(STAGE_RC, 2, BYTES_PER_US);
	for (int rank = 0; rank < 2; rank++)
		sim_add_ethernet(stage_host(rank), 0, 0, AF_INET)->mtu = 9000;
	sim_run_job(lose_and_regain_all_rdma, 60 * BRAID_SECOND);
}

static void outlast_a_blackout(void)
{
	warm_up_all_rails();
	put_out_rdma(SIM_FOR_GOOD);
	SIM_SEND(.peer = 1 - sim_my_rank(), .size = MESSAGE_SIZE);
	SIM_RECEIVE(.peer = 1 - sim_my_rank(), .size = MESSAGE_SIZE);
	sim_sleep(20 * BRAID_SECOND);
	sim_poll();
	CHECK(sim_me()->pending);
	sim_barrier();
	sim_end_outage(stage_nic(sim_my_rank(), failing_rail));
	sim_await_all();
	CHECK(sim_now() < 25 * BRAID_SECOND);
	sim_barrier();
}

SIM_TEST(job_with_no_path_resumes_on_whichever_returns, 8)
{
	stage_rails(STAGE_RC, 2, BYTES_PER_US);
	sim_ranks[0].links = sim_ranks[1].links = "rc";
	failing_rail = sim_below(2);
	sim_run_job(outlast_a_blackout, 60 * BRAID_SECOND);
}

static void talk_over_a_flapping_rail(void)
{
	warm_up_all_rails();
	if (sim_my_rank() == 0)
		sim_start_flapping(stage_nic(sim_below(2), failing_rail),
				   SIM_PICK(SIM_UNPLUGGED, SIM_DEAF_AND_MUTE), 50, 600 * BRAID_MS);
	for (int i = 0; i < 200; i++) {
		stage_ping_pong(1, i % 20 ? 8 : MESSAGE_SIZE / 4);
		sim_sleep(300 * BRAID_MS);
	}
	sim_barrier();
}

SIM_TEST(flapping_rail_keeps_the_log_short, 4)
{
	stage_rails(STAGE_RC, 2, BYTES_PER_US);
	failing_rail = sim_below(2);
	sim_run_job(talk_over_a_flapping_rail, 200 * BRAID_SECOND);
	/* The rail changed 100 times. */
	CHECK(count_lines(0) + count_lines(1) > 0);
	CHECK(count_lines(0) <= 20 && count_lines(1) <= 20);
}

#define FLOODERS 3
#define FLOOD_COUNT 14000
#define TURN_NS (20 * BRAID_MS)

static bool is_flood_over;

static void talk_to_a_flooded_peer(uint64_t duration_ns)
{
	for (uint64_t left = duration_ns / (200 * BRAID_MS); left; left--) {
		SIM_SEND(.peer = 1, .size = 8, .is_inject = true);
		sim_poll_for(200 * BRAID_MS);
	}
}

static void watch_a_flooded_peer(void)
{
	talk_to_a_flooded_peer(2 * BRAID_SECOND);
	CHECK(stage_rail_bytes(1));
	CHECK_EQ(count_lines(0), 0);
	sim_start_outage(stage_nic(0, 0), SIM_DEAF_AND_MUTE, SIM_FOR_GOOD);
	talk_to_a_flooded_peer(4 * BRAID_SECOND);
	CHECK_EQ(sim_count_notices(sim_self(), "no longer reaches"), 1);
	CHECK(sim_ranks[2].pending);
	is_flood_over = true;
}

/* As a rank does that shares its core with many others. */
static void receive_in_rare_turns(void)
{
	for (int i = 0; i < FLOODERS * FLOOD_COUNT; i++)
		SIM_RECEIVE(.peer = 2 + i % FLOODERS, .size = 8);
	for (; !is_flood_over; sim_poll()) {
		sim_stop(sim_self(), TURN_NS);
		sim_sleep(TURN_NS);
	}
}

static void flood_one_rail(void)
{
	sim_open();
	if (sim_my_rank() < 2)
		stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 0)
		watch_a_flooded_peer();
	if (sim_my_rank() == 1)
		receive_in_rare_turns();
	for (int i = 0; sim_my_rank() > 1 && i < FLOOD_COUNT; i++)
		SIM_SEND(.peer = 1, .size = 8);
	sim_await_all();
	sim_barrier();
}

SIM_TEST(backlog_at_the_peer_is_no_dead_rail_and_hides_none, 1)
{
	sim_launcher.has_pmix = true;
	for (int rank = 0; rank < 2 + FLOODERS; rank++) {
		struct sim_host *host = sim_add_host();

		sim_add_rank(host);
		sim_add_ethernet(host, 1, 0, AF_INET);
		if (rank < 2)
			sim_add_ethernet(host, 2, 0, AF_INET);
	}
	stage_host(1)->refuses_gro = true;
	is_flood_over = false;
	sim_run_job(flood_one_rail, 60 * BRAID_SECOND);
}

#define DEEP_QUEUE_NS (400 * BRAID_MS)

/* As other ranks' traffic fills a queue. Ranks chat, so that the lane has work when it does. */
static void chat_through_a_queue(uint64_t delay_ns)
{
	stage_nic(sim_my_rank(), 0)->extra_latency_ns = delay_ns;
	stage_chat_for(BRAID_SECOND, 8);
	stage_nic(sim_my_rank(), 0)->extra_latency_ns = 0;
	stage_chat_for(BRAID_SECOND, 8);
}

static void meet_a_growing_queue(void)
{
	warm_up_all_rails();
	for (uint64_t delay_ns = DEEP_QUEUE_NS / 16; delay_ns <= DEEP_QUEUE_NS; delay_ns *= 2)
		chat_through_a_queue(delay_ns);
	CHECK_EQ(count_lines(sim_my_rank()), 0);

	/* The patience that was learnt has a bound. */
	uint64_t start_ns = sim_now();
	sim_barrier();
	if (sim_my_rank() == 0)
		sim_start_outage(stage_nic(0, 0), SIM_DEAF_AND_MUTE, SIM_FOR_GOOD);
	stage_ping_pong(1, 8);
	CHECK(sim_now() - start_ns < 5 * BRAID_SECOND);
	sim_barrier();
	CHECK(count_lines(0) + count_lines(1));
}

static void stage_rdma_beside_ethernet(void)
{
	stage_rails(STAGE_RC, 1, BYTES_PER_US);
	for (int rank = 0; rank < 2; rank++)
		sim_add_ethernet(stage_host(rank), 0, 0, AF_INET);
}

SIM_TEST(rail_with_a_growing_queue_is_not_dead, 6)
{
	stage_rdma_beside_ethernet();
	sim_run_job(meet_a_growing_queue, 120 * BRAID_SECOND);
}

static void meet_a_sudden_queue(void)
{
	warm_up_all_rails();
	chat_through_a_queue(DEEP_QUEUE_NS);
	stage_chat_for(2 * BRAID_SECOND, 8);

	size_t lines = count_lines(sim_my_rank());
	for (int i = 0; i < 5; i++)
		chat_through_a_queue(DEEP_QUEUE_NS);
	CHECK_EQ(count_lines(sim_my_rank()), lines);
	sim_barrier();
}

SIM_TEST(rail_with_a_sudden_queue_is_mistaken_only_once, 6)
{
	stage_rdma_beside_ethernet();
	sim_run_job(meet_a_sudden_queue, 200 * BRAID_SECOND);
}
