/*
 * Floods of unexpected messages: the receiver's memory has a bound, and the last one still comes.
 */
#include <stdio.h>

#include "tests/sim/core/sanitizer.h"
#include "tests/sim/scale/crowd.h"

#define PAYLOAD_MAX (64 * SIM_MIB)
#define ENVELOPE_MAX 96
/* What a busy peer costs, flood or no flood. */
#define PEER_BYTES (2 * SIM_KIB)

static uint32_t message_count;
static size_t message_size;
/* Gives the receiver time to empty the link. */
static uint64_t gap_ns;

static void flood(void)
{
	fi_addr_t target = crowd_insert(0);
	uint64_t start_ns = sim_now();

	for (uint32_t number = 0; number < message_count; number++) {
		crowd_start_send(target, number, message_size);
		if (gap_ns)
			sim_sleep(gap_ns);
	}
	/* Unslowed, they would take 100 ns each. */
	CHECK(message_count < 500000 || sim_now() - start_ns > BRAID_SECOND);
	crowd_await_sends();
}

static void receive_last_first(void)
{
	size_t total = (size_t)(crowd_size - 1) * message_count;

	for (uint32_t number = message_count; number--;)
		for (int sender = 1; sender < crowd_size; sender++)
			crowd_receive_one(number, message_size);

	long beyond_envelopes =
		sim_self()->heap_peak - (long)(total * ENVELOPE_MAX + crowd_size * PEER_BYTES);
	printf("# %d senders of %u x %zu bytes: at most %.1f MiB beyond %d bytes an envelope\n",
	       crowd_size - 1, message_count, message_size, (double)beyond_envelopes / SIM_MIB,
	       ENVELOPE_MAX);
	CHECK(SIM_SANITIZED || beyond_envelopes <= (long)PAYLOAD_MAX);
	CHECK(SIM_SANITIZED || !gap_ns || beyond_envelopes > (long)PAYLOAD_MAX / 4);
}

static void flood_or_receive(void)
{
	(sim_my_rank() ? flood : receive_last_first)();
	crowd_barrier();
}

static void run(int senders, bool is_on_node, uint32_t count, size_t size)
{
	message_count = count;
	message_size = size;
	crowd_gather(1 + senders, is_on_node ? 1 + senders : 1, is_on_node ? "shm" : "ud,rc");
	if (!is_on_node && senders > 1)
		crowd_shrink_others();
	crowd_run(flood_or_receive, 600 * BRAID_SECOND);
}

SIM_TEST(million_sends_are_received_last_first, 1)
{
	run(1, true, SIM_SANITIZED ? 300000 : 1000000, 8);
}

SIM_TEST(flood_from_one_sender_has_a_bound, 2)
{
	run(1, sim_current_seed() % 2, 6000, 32 * SIM_KIB);
}

SIM_TEST(flood_from_a_whole_node_has_a_bound, 1)
{
	run(127, true, 50, 32 * SIM_KIB);
}

/* Only a receiver with few writers is sent such payloads unasked. */
SIM_TEST(flood_of_long_eager_messages_has_a_bound, 1)
{
	gap_ns = 200 * BRAID_US;
	run(31, true, 40, 128 * SIM_KIB);
}

SIM_TEST(benchmark_flood, 3)
{
	if (sim_current_seed() == 1)
		run(1000, false, 20, 32 * SIM_KIB);
	else if (sim_current_seed() == 2)
		run(1, false, 1000000, 8);
	else
		run(1, true, 3000000, 100);
}
