/* More traffic than the receiver, or the switch before it, has room for. */
#include "base/check.h"
#include "tests/sim/core/sanitizer.h"
#include "tests/sim/scenarios/stage.h"

#define INCAST_SENDERS 15
#define INCAST_MESSAGES 20
#define INCAST_SIZE (24 * SIM_KIB)
#define FLOOD_COUNT 6000
#define STREAM_COUNT 70000
#define STREAM_WINDOW 100

static void converge_on_rank_zero(void)
{
	sim_open();
	sim_barrier();
	for (int i = 0; i < INCAST_MESSAGES; i++) {
		if (sim_my_rank())
			SIM_SEND(.peer = 0, .size = INCAST_SIZE);
		for (int peer = 1; !sim_my_rank() && peer <= INCAST_SENDERS; peer++)
			SIM_RECEIVE(.peer = peer, .size = INCAST_SIZE);
	}
	sim_await_all();
	CHECK(sim_now() < BRAID_SECOND);
	sim_barrier();
}

SIM_TEST(incast_does_not_collapse, 6)
{
	const uint64_t payload = INCAST_SENDERS * INCAST_MESSAGES * INCAST_SIZE;
	struct sim_nic *nic;

	stage_ranks(stage_network_link(), 1 + INCAST_SENDERS);
	stage_host(0)->socket_buffer_limit = 208 * SIM_KIB;
	for (size_t i = 0; !stage_device(0, 0) && (nic = sim_queue_at(&stage_host(0)->nics, i));
	     i++)
		nic->switch_queue_bytes = 128 * SIM_KIB;
	sim_run_job(converge_on_rank_zero, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_UDP_BYTES) + sim_total(SIM_UD_BYTES) + sim_total(SIM_RC_BYTES) <
	      payload * 3 / 2);
}

static size_t flood_size;

static void receive_last_message_first(void)
{
	sim_open();
	for (int i = 0; i < FLOOD_COUNT; i++) {
		if (sim_my_rank() == 0)
			SIM_SEND(.peer = 1, .size = flood_size, .tag = i, .is_inject = i % 2);
		else
			sim_await(SIM_RECEIVE(.peer = 0, .size = flood_size,
					      .tag = (i + FLOOD_COUNT - 1) % FLOOD_COUNT));
	}
	sim_await_all();
}

SIM_TEST(unexpected_flood_does_not_hide_the_awaited_message, 6)
{
	stage_ranks(stage_any_link(), 2);
	flood_size = sim_one_in(3) ? 8 : 8 * SIM_KIB;
	sim_run_job(receive_last_message_first, 120 * BRAID_SECOND);
}

static void stream(void)
{
	sim_open();
	for (int i = 1; i <= STREAM_COUNT; i++) {
		(sim_my_rank() ? sim_start_receive : sim_start_send)(
			(struct sim_request){.peer = 1 - sim_my_rank(), .size = 8});
		if (i % STREAM_WINDOW == 0)
			sim_await_all();
	}
}

SIM_TEST(lossy_stream_outlasts_16_bit_counters, 2)
{
	stage_ranks(sim_one_in(2) ? STAGE_UDP : STAGE_UD, 2);
	sim_faults = (struct sim_faults){
		.loss = 20, .duplication = 20, .delay = 20, .longest_delay_ns = BRAID_MS};
	sim_run_job(stream, 60 * BRAID_SECOND);
	/* Only what was lost or overtaken may be sent again. */
	CHECK(sim_total(SIM_UDP_DATAGRAMS) + sim_total(SIM_UD_SENDS) < 2 * STREAM_COUNT);
}

static uint64_t packets_sent(void)
{
	const uint64_t *counters = sim_self()->counters;

	return counters[SIM_UD_SENDS] + counters[SIM_RC_SENDS] + counters[SIM_UDP_DATAGRAMS];
}

static void count_a_steady_exchange(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(100, 8);

	uint64_t packets = packets_sent();
	long allocations = sim_self()->allocation_count;
	for (int i = 0; i < 1000; i++) {
		const struct sim_operation *receive =
			SIM_RECEIVE(.peer = !sim_my_rank(), .size = 8);

		if (sim_my_rank())
			sim_await(receive);
		SIM_SEND(.peer = !sim_my_rank(), .size = 8, .is_inject = true);
		sim_await(receive);
	}
	CHECK_EQ(packets_sent() - packets, 1000);
	/* The sanitized build keeps no pools, and the slow paths have more of them to fill. */
	CHECK(SIM_SANITIZED || braid_skips_fast_paths ||
	      sim_self()->allocation_count - allocations < 3);
}

SIM_TEST(small_message_takes_one_packet_and_no_allocation, 9)
{
	stage_ranks(stage_network_link(), 2);
	sim_run_job(count_a_steady_exchange, 60 * BRAID_SECOND);
}

static void send_alone_and_in_a_burst(void)
{
	const uint64_t *counters = sim_self()->counters;

	sim_open();
	stage_warm_up();
	for (int i = 0; i < STREAM_WINDOW; i++) {
		uint64_t before = counters[SIM_UDP_DATAGRAMS];

		(sim_my_rank() ? sim_start_receive : sim_start_send)(
			(struct sim_request){.peer = !sim_my_rank(), .size = 8});
		CHECK(sim_my_rank() || i >= 8 || counters[SIM_UDP_DATAGRAMS] == before + 1);
	}
	CHECK(sim_my_rank() || braid_skips_fast_paths || counters[SIM_GSO_SENDS]);
	sim_await_all();
}

SIM_TEST(only_a_long_burst_waits_for_a_batch, 1)
{
	stage_ranks(STAGE_UDP, 2);
	sim_run_job(send_alone_and_in_a_burst, 60 * BRAID_SECOND);
}

static void send_to_each_in_turn(void)
{
	const uint64_t *counters = sim_self()->counters;

	sim_open();
	for (int peer = 1; peer < sim_job_size; peer++) {
		if (sim_my_rank() == 0)
			sim_await(SIM_SEND(.peer = peer, .size = SIM_MIB));
		else if (sim_my_rank() == peer)
			sim_await(SIM_RECEIVE(.peer = 0, .size = SIM_MIB));
	}
	CHECK(sim_my_rank() || (counters[SIM_GSO_REFUSALS] && counters[SIM_GSO_SENDS]));
}

SIM_TEST(one_route_that_refuses_gso_leaves_it_to_the_others, 1)
{
	stage_ranks(STAGE_UDP, 3);
	stage_host(1)->is_behind_small_mtu = true;
	sim_run_job(send_to_each_in_turn, 60 * BRAID_SECOND);
}
