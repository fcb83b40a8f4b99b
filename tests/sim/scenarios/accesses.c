/* RMA and atomics, at the moments that random jobs seldom reach. */
#include "tests/sim/scenarios/stage.h"

#define REGION_SIZE (2 * SIM_MIB)
#define COMPUTATION_NS (10 * BRAID_SECOND)
#define WORD sizeof(uint64_t)
#define TICKETS 300
#define FLOOD_COUNT 3000

static void write_and_read(void)
{
	sim_open();

	struct sim_region *region = stage_open_target(REGION_SIZE);
	if (sim_my_rank() == 0) {
		sim_await(SIM_WRITE(.region = region, .size = REGION_SIZE));
		sim_await(SIM_READ(.region = region, .size = REGION_SIZE));
	}
	sim_barrier();
}

SIM_TEST(rma_goes_by_rdma_in_every_key_and_address_mode, 8)
{
	stage_ranks(STAGE_RC, 2);
	sim_ranks[1].mr_mode =
		FI_MR_ALLOCATED | SIM_PICK(0, FI_MR_PROV_KEY) | SIM_PICK(0, FI_MR_VIRT_ADDR);
	sim_run_job(write_and_read, 60 * BRAID_SECOND);
	CHECK(sim_ranks[0].process->counters[SIM_RC_WRITE_BYTES] >= REGION_SIZE);
	CHECK(sim_ranks[0].process->counters[SIM_RC_READ_BYTES] >= REGION_SIZE);
	CHECK(sim_total(SIM_RC_BYTES) + sim_total(SIM_UD_BYTES) < REGION_SIZE / 10);
}

static void access_computing_rank(void)
{
	sim_open();

	struct sim_region *region = stage_open_target(REGION_SIZE);
	if (sim_my_rank() == 1) {
		sim_sleep(COMPUTATION_NS);
		return;
	}
	sim_sleep(BRAID_SECOND);

	uint64_t start_ns = sim_now();
	for (int i = 0; i < 20; i++) {
		sim_await(SIM_FETCH(.region = region, .size = WORD, .op = FI_SUM));
		sim_sleep(20 * BRAID_MS);
	}
	/* A progress thread that merely looked every 10 ms would add 5 ms to each. */
	CHECK(sim_now() - start_ns < 20 * 21 * BRAID_MS);
	sim_await(SIM_WRITE(.region = region, .size = REGION_SIZE));
	sim_await(SIM_READ(.region = region, .size = REGION_SIZE));
	CHECK(sim_now() < COMPUTATION_NS / 2);
}

SIM_TEST(computing_target_is_woken_by_each_access, 12)
{
	stage_ranks(stage_any_link(), 2);
	sim_run_job(access_computing_rank, 2 * COMPUTATION_NS);
}

static void take_tickets(void)
{
	sim_open();
	if (sim_my_rank() == 0)
		sim_open_region(WORD, SIM_ALL_RIGHTS, STAGE_KEY);
	for (int i = 0; i < TICKETS; i++) {
		if (i == TICKETS / 2)
			sim_poll_for(BRAID_SECOND);
		SIM_FETCH(.region = sim_region_of(0, 0), .size = WORD, .takes_ticket = true);
		if (sim_one_in(10))
			sim_await_all();
		if (sim_one_in(100) && sim_total(SIM_RC_SENDS))
			sim_verbs_break_connection(sim_self());
	}
	sim_await_all();
	sim_barrier();
}

SIM_TEST(atomics_apply_once_across_links, 6)
{
	stage_ranks(STAGE_RC, 3);
	sim_ranks[2].links = "udp";
	sim_add_rank(stage_host(0));
	for (int rank = 0; rank < 3; rank++)
		sim_add_ethernet(stage_host(rank), 0, 0, AF_INET);
	sim_faults = (struct sim_faults){
		.loss = 50, .duplication = 200, .delay = 50, .longest_delay_ns = BRAID_MS};
	sim_run_job(take_tickets, 120 * BRAID_SECOND);
	CHECK(sim_total(SIM_SHM_CONNECTS) && sim_total(SIM_UDP_BYTES) && sim_total(SIM_RC_SENDS));
}

static void flood_with_atomics(void)
{
	sim_open();

	struct sim_region *own = sim_open_region(WORD, SIM_ALL_RIGHTS, STAGE_KEY);
	for (int i = 0; i < FLOOD_COUNT; i++)
		SIM_UPDATE(.region = sim_region_of(1 - sim_my_rank(), 0), .size = WORD,
			   .op = i % 2 ? FI_SUM : FI_BXOR, .is_inject = true);
	sim_fence_injects();
	sim_await_all();
	sim_barrier();
	CHECK(sim_region_is_idle(own, 0, WORD));
}

SIM_TEST(mutual_flood_of_injected_atomics_is_counted, 6)
{
	stage_ranks(stage_any_link(), 2);
	sim_ranks[0].counter_count = sim_ranks[1].counter_count = SIM_TALLY_COUNT;
	sim_run_job(flood_with_atomics, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_COUNTERS_CHECKED));
}

static void reuse_a_key(void)
{
	sim_open();

	struct sim_region *old = stage_open_target(64 * SIM_KIB);
	if (sim_my_rank() == 1) {
		/* The initiator does not hear in time that its RDMA key is gone. */
		sim_network_cut(stage_host(1), stage_host(0), sim_spread(BRAID_MS, BRAID_SECOND));
		sim_close_region(old);
		sim_open_region(old->size, SIM_ALL_RIGHTS, STAGE_KEY);
	} else {
		struct sim_region *new = sim_region_of(1, 1);

		CHECK(!sim_await(
			sim_start_access(SIM_PICK(SIM_IS_WRITE, SIM_IS_READ),
					 (struct sim_request){.region = new, .size = new->size})));
	}
	sim_barrier();
}

SIM_TEST(reused_key_reaches_the_new_region, 12)
{
	stage_ranks(STAGE_RC, 2);
	sim_ranks[1].mr_mode = FI_MR_ALLOCATED;
	sim_run_job(reuse_a_key, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_STALE_KEYS));
}

static void close_under_traffic(void)
{
	const size_t size = REGION_SIZE / 16;

	sim_open();

	struct sim_region *region = stage_open_target(REGION_SIZE);
	for (size_t offset = 0; sim_my_rank() == 0 && offset < REGION_SIZE; offset += size)
		sim_start_access(
			SIM_PICK(SIM_IS_WRITE, SIM_IS_READ),
			(struct sim_request){.region = region, .offset = offset, .size = size});
	if (sim_my_rank() == 1) {
		sim_poll_for(sim_spread(BRAID_US, 100 * BRAID_US));
		sim_close_region(region);
	}
	sim_await_all();
	sim_barrier();
	if (sim_my_rank() == 0)
		CHECK_EQ(sim_await(SIM_WRITE(.region = region, .size = 8)), FI_ENOKEY);
	stage_ping_pong(2, size);
}

SIM_TEST(closing_a_region_fails_only_its_accesses, 20)
{
	stage_ranks(sim_one_in(2) ? STAGE_RC : stage_any_link(), 2);
	sim_run_job(close_under_traffic, 60 * BRAID_SECOND);
}

static void inject_with_wrong_key(void)
{
	sim_open();

	struct sim_region *region = stage_open_target(SIM_KIB);
	if (sim_my_rank() == 0) {
		SIM_WRITE(.region = region, .size = 8, .is_inject = true, .flaw = SIM_WRONG_KEY);
		CHECK(!sim_await(SIM_READ(.region = region, .size = 8, .flags = FI_FENCE)));
		CHECK_EQ(sim_me()->orphan_errors, 1);
	}
	sim_barrier();
}

SIM_TEST(refused_inject_is_reported, 6)
{
	stage_ranks(stage_any_link(), 2);
	sim_ranks[0].tolerates_orphan_errors = true;
	sim_run_job(inject_with_wrong_key, 60 * BRAID_SECOND);
}

/* On the first rail the answer too would wait, until the target gave up its end unasked. */
static bool holds_writes_on_second_rail(struct sim_packet *packet)
{
	return sim_wire_kind_of(packet) == SIM_WIRE_WRITE && packet->to == stage_nic(1, 1) &&
	       sim_network_hold(packet);
}

static void outlive_a_write(void)
{
	sim_open();

	struct sim_request request = {.region = stage_open_target(REGION_SIZE),
				      .size = REGION_SIZE};
	if (sim_my_rank() == 0) {
		while (stage_rail_bytes(1) < REGION_SIZE)
			sim_await(sim_start_access(SIM_IS_WRITE, request));
		sim_faults.drops = holds_writes_on_second_rail;
		sim_await(sim_start_access(SIM_IS_WRITE, request));
		CHECK(stage_nic(1, 1)->held.count);
		sim_network_pause(stage_nic(1, 1), false);
		sim_poll_for(10 * BRAID_MS);
	}
	sim_barrier();
}

SIM_TEST(write_that_was_sent_again_does_not_land_late, 2)
{
	stage_rails(STAGE_RC, 2, 1000);
	sim_run_job(outlive_a_write, 60 * BRAID_SECOND);
}

static void access_dead_rank(void)
{
	sim_open();

	struct sim_request request = {.region = stage_open_target(REGION_SIZE),
				      .size = SIM_PICK(WORD, 8 * SIM_KIB),
				      .tolerated_error = FI_EHOSTUNREACH};
	if (sim_my_rank() == 1)
		sim_poll_for(UINT32_MAX);
	sim_kill_rank(1);
	request.op = FI_SUM;
	CHECK_EQ(sim_await(sim_start_access(SIM_IS_WRITE + sim_below(4), request)),
		 FI_EHOSTUNREACH);
}

SIM_TEST(access_to_dead_peer_fails, 24)
{
	stage_ranks(stage_any_link(), 2);
	stage_set_timeout("5");
	sim_ranks[0].waiting = SIM_PICK(SIM_POLLS, SIM_BLOCKS, SIM_WATCHES_DESCRIPTOR);
	sim_run_job(access_dead_rank, 20 * BRAID_SECOND);
}
