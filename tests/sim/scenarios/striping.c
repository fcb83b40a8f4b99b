/* Several rails to one peer: large transfers use them all, and small messages only one. */
#include "tests/sim/scenarios/stage.h"

#define SLOW_BYTES_PER_US 250
#define TRANSFER_SIZE (4 * SIM_MIB)
#define TRANSFER_COUNT 4
#define WARM_UP_COUNT 3
/* More than hellos add up to. */
#define FIRST_CHUNK_BYTES (4 * SIM_KIB)

static enum sim_kind kind;
static uint64_t bytes_per_us;
static bool is_stopped;

static void start_transfers(struct sim_region *region, int count)
{
	for (int i = 0; i < count; i++) {
		if (kind == SIM_IS_SEND)
			(sim_my_rank() ? sim_start_receive : sim_start_send)((struct sim_request){
				.peer = 1 - sim_my_rank(), .size = TRANSFER_SIZE});
		else if (sim_my_rank() == 0)
			sim_start_access(kind, (struct sim_request){.region = region,
								    .offset = i * TRANSFER_SIZE,
								    .size = TRANSFER_SIZE});
	}
}

static void transfer(struct sim_region *region, int count)
{
	start_transfers(region, count);
	sim_await_all();
}

/* The second lane's only measure of its speed is then a chunk that waited out the stop. */
static void stop_as_the_second_rail_starts(struct sim_region *region)
{
	for (int i = 0; i < WARM_UP_COUNT && stage_rail_bytes(1) < FIRST_CHUNK_BYTES; i++) {
		uint64_t end_ns = sim_now() + 20 * BRAID_MS;

		start_transfers(region, 1);
		while (stage_rail_bytes(1) < FIRST_CHUNK_BYTES && sim_now() < end_ns)
			sim_poll_for(10 * BRAID_US);
		if (stage_rail_bytes(1) >= FIRST_CHUNK_BYTES)
			sim_stop(sim_self(), 60 * BRAID_SECOND);
		sim_await_all();
		sim_barrier();
	}
	CHECK(stage_rail_bytes(1) >= FIRST_CHUNK_BYTES);
	sim_poll_for(4 * BRAID_SECOND);
}

static void measure(void)
{
	sim_open();

	struct sim_region *region =
		stage_open_target(kind == SIM_IS_SEND ? 8 : TRANSFER_COUNT * TRANSFER_SIZE);
	if (is_stopped)
		stop_as_the_second_rail_starts(region);
	/* These open the other lanes, and bring their keys. */
	for (int i = 0; i < WARM_UP_COUNT; i++)
		transfer(region, 1);
	sim_barrier();

	uint64_t start_ns = sim_now();
	transfer(region, TRANSFER_COUNT);
	if (sim_my_rank() == 0)
		bytes_per_us = TRANSFER_COUNT * TRANSFER_SIZE * BRAID_US / (sim_now() - start_ns);
	sim_barrier();
}

static void check_speed(enum sim_kind chosen_kind, int rail_count, uint64_t percent)
{
	uint64_t sum = 0;

	kind = chosen_kind;
	for (int rail = 0; rail < rail_count; rail++)
		sum += stage_nic(0, rail)->bytes_per_us;
	sim_run_job(measure, 120 * BRAID_SECOND);
	SIM_REQUIRE(100 * bytes_per_us >= percent * sum && bytes_per_us <= sum,
		    "rails of %" PRIu64 " MB/s in all gave %" PRIu64, sum, bytes_per_us);
}

static enum sim_kind any_kind(void)
{
	return SIM_PICK(SIM_IS_SEND, SIM_IS_WRITE, SIM_IS_READ);
}

static void stage_one_to_three(enum stage_link link)
{
	int fast = sim_below(2);

	stage_rails(link, 2, SLOW_BYTES_PER_US);
	stage_nic(0, fast)->bytes_per_us = stage_nic(1, fast)->bytes_per_us = 3 * SLOW_BYTES_PER_US;
}

SIM_TEST(equal_rdma_rails_add_up, 5)
{
	int count = SIM_PICK(2, 2, 4);

	stage_rails(STAGE_RC, count, SLOW_BYTES_PER_US);
	check_speed(any_kind(), count, 90);
}

SIM_TEST(slow_rdma_rail_does_not_hold_back_a_fast_one, 5)
{
	stage_one_to_three(STAGE_RC);
	check_speed(any_kind(), 2, 85);
}

SIM_TEST(rails_add_up_again_soon_after_a_process_was_stopped, 3)
{
	is_stopped = true;
	stage_rails(STAGE_RC, 2, SLOW_BYTES_PER_US);
	check_speed(any_kind(), 2, 80);
}

SIM_TEST(equal_udp_rails_add_up, 2)
{
	stage_rails(STAGE_UDP, 2, SLOW_BYTES_PER_US);
	check_speed(any_kind(), 2, 90);
}

SIM_TEST(slow_udp_rail_does_not_hold_back_a_fast_one, 3)
{
	stage_one_to_three(STAGE_UDP);
	check_speed(any_kind(), 2, 85);
}

/* Any NIC reaches any other, so a careless pairing would share one between two lanes. */
SIM_TEST(rails_in_one_subnet_add_up, 6)
{
	unsigned medium = sim_below(3);

	for (int rank = 0; rank < 2; rank++) {
		struct sim_host *host = sim_add_host();

		sim_add_rank(host);
		for (int rail = 0; rail < 2; rail++) {
			if (medium == 0)
				sim_add_ethernet(host, 1, 0, AF_INET)->mtu = 9000;
			else if (medium == 1)
				sim_add_roce(host, 1, 0, AF_INET);
			else
				sim_add_infiniband(host, 1);
			stage_nic(rank, rail)->bytes_per_us = SLOW_BYTES_PER_US;
		}
	}
	check_speed(SIM_IS_SEND, 2, 90);
}

static void chat_after_large_messages(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(2, TRANSFER_SIZE);

	uint64_t near_bytes = stage_rail_bytes(0), far_bytes = stage_rail_bytes(1);
	CHECK(far_bytes > TRANSFER_SIZE / 2);
	stage_ping_pong(200, 1000);
	near_bytes = stage_rail_bytes(0) - near_bytes;
	far_bytes = stage_rail_bytes(1) - far_bytes;
	CHECK(far_bytes < near_bytes / 50);
}

/* With no topology, the first rail is the nearest. */
SIM_TEST(small_messages_stay_on_the_nearest_rail, 3)
{
	stage_rails(sim_one_in(2) ? STAGE_RC : STAGE_UDP, 2, SLOW_BYTES_PER_US);
	sim_run_job(chat_after_large_messages, 60 * BRAID_SECOND);
}
