/* A cold all-to-all, and an incast: every peer at once, with no earlier contact. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/scale/crowd.h"

static double resent_percent_max = 5;
static uint32_t message_count;
static size_t message_size;
static uint64_t longest_ns;

static void finish(uint64_t start_ns)
{
	crowd_await_sends();
	if (sim_now() - start_ns > longest_ns)
		longest_ns = sim_now() - start_ns;
	crowd_barrier();
}

static void insert_all(void)
{
	for (int rank = 0; rank < crowd_size; rank++)
		CHECK_EQ(crowd_insert(rank), rank);
}

/* Everyone starts with rank 0, which is the worst order. */
static void send_to_all(void)
{
	uint64_t start_ns = sim_now();

	insert_all();
	for (uint32_t number = 0; number < message_count; number++)
		for (int peer = 0; peer < crowd_size; peer++)
			crowd_inject(peer, number, message_size);
	crowd_receive((size_t)crowd_size * message_count, message_size);
	finish(start_ns);
}

static void send_to_rank_zero(void)
{
	uint64_t start_ns = sim_now();

	insert_all();
	for (uint32_t number = 0; sim_my_rank() && number < message_count; number++)
		crowd_start_send(0, number, message_size);
	if (!sim_my_rank())
		crowd_receive((size_t)(crowd_size - 1) * message_count, message_size);
	finish(start_ns);
}

static void run(const char *name, void (*body)(void), uint32_t count, size_t size)
{
	message_count = count;
	message_size = size;
	crowd_run(body, 60 * BRAID_SECOND);
	printf("# %s, %d ranks, %u of %zu bytes: %.1f ms, %.2f%% of frames resent\n", name,
	       crowd_size, count, size, (double)longest_ns / BRAID_MS, crowd_resent_percent());
	CHECK(crowd_resent_percent() < resent_percent_max);
}

SIM_TEST(cold_all_to_all_resends_little, 1)
{
	crowd_gather(128, 16, "ud,rc");
	run("all-to-all", send_to_all, 2, 1000);
}

SIM_TEST(benchmark_all_to_all, 1)
{
	const struct sim_host *host;

	crowd_gather(1024, 16, "ud,rc");
	/* At 4096 the receive buffers alone would take 9 GB. */
	for (size_t i = 0; (host = sim_queue_at(&sim_hosts, i)); i++)
		((struct sim_device *)sim_queue_at(&host->devices, 0))->port.active_mtu =
			IBV_MTU_1024;
	run("all-to-all", send_to_all, 1, 900);
}

static void converge(uint32_t count, size_t size)
{
	crowd_gather(1001, 1, "ud,rc");
	crowd_shrink_others();
	run("incast", send_to_rank_zero, count, size);
}

SIM_TEST(thousandfold_incast_resends_little, 1)
{
	converge(20, 8);
}

/* Where a host has several ports, each starts with few buffers. */
SIM_TEST(incast_on_a_port_that_starts_small_ends_soon, 1)
{
	crowd_gather(1001, 1, "ud,rc");
	crowd_shrink_others();
	sim_add_infiniband(crowd[0].process->host, 2);
	resent_percent_max = 10;
	run("incast", send_to_rank_zero, 20, 8);
	CHECK(longest_ns < 50 * BRAID_MS);
}

SIM_TEST(benchmark_incast, 5)
{
	static const struct {
		uint32_t count;
		size_t size;
	} loads[] = {{1, 8}, {200, 8}, {1, 4000}, {1, 32 * SIM_KIB}, {16, 32 * SIM_KIB}};
	size_t load = (sim_current_seed() - 1) % SIM_LENGTH(loads);

	converge(loads[load].count, loads[load].size);
}
