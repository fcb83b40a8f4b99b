/*
 * Floods of unexpected messages: the receiver's memory has a bound, and the last one still comes.
 */
#include <rdma/fi_rma.h>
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

/* Injects complete at once, so their payloads can wait only at the receiver. */
static uint64_t lateness_ns;
static bool is_taken_last_first;

static void inject_and_leave(void)
{
	fi_addr_t target = crowd_insert(0);

	for (uint32_t number = 0; number < message_count; number++)
		crowd_inject(target, number, message_size);
	sim_close();
	CHECK(SIM_SANITIZED || sim_self()->heap_peak < (long)(16 * SIM_MIB));
}

static void receive_late(void)
{
	sim_sleep(lateness_ns);
	if (is_taken_last_first)
		for (uint32_t number = message_count; number--;)
			crowd_receive_one(number, message_size);
	else
		crowd_receive((size_t)(crowd_size - 1) * message_count, message_size);
	printf("# %d senders of %u x %zu bytes, %d s early: at most %.1f MiB\n", crowd_size - 1,
	       message_count, message_size, (int)(lateness_ns / BRAID_SECOND),
	       (double)sim_self()->heap_peak / SIM_MIB);
	CHECK(SIM_SANITIZED || sim_self()->heap_peak < (long)(128 * SIM_MIB));
}

static void inject_or_receive(void)
{
	(sim_my_rank() ? inject_and_leave : receive_late)();
}

static void run_injects(int senders, uint32_t count, size_t size, void (*body)(void))
{
	bool is_on_node = sim_current_seed() % 2;

	message_count = count;
	message_size = size;
	crowd_gather(1 + senders, is_on_node ? 1 + senders : 1, is_on_node ? "shm" : "ud,rc");
	crowd_run(body, 600 * BRAID_SECOND);
}

SIM_TEST(flood_of_injects_has_a_bound_at_both_ends, 2)
{
	lateness_ns = 5 * BRAID_SECOND;
	run_injects(1, 32768, 8 * SIM_KIB, inject_or_receive);
}

SIM_TEST(senders_of_injects_share_one_trickle, 1)
{
	lateness_ns = 2 * BRAID_SECOND;
	run_injects(31, 800, 8 * SIM_KIB, inject_or_receive);
}

SIM_TEST(injects_beyond_the_cap_are_received_last_first, 1)
{
	is_taken_last_first = true;
	run_injects(1, 8500, 8 * SIM_KIB, inject_or_receive);
}

SIM_TEST(injects_reach_a_receiver_that_starts_after_their_sender_has_left, 2)
{
	lateness_ns = 23 * BRAID_SECOND;
	run_injects(1, 10000, 4000, inject_or_receive);
}

static void inject_and_stop(void)
{
	if (sim_my_rank()) {
		fi_addr_t target = crowd_insert(0);

		for (uint32_t number = 0; number < message_count; number++)
			crowd_inject(target, number, message_size);
		sim_sleep(60 * BRAID_SECOND);
		return;
	}
	sim_sleep(BRAID_SECOND);
	crowd[1].process->stopped_until_ns = sim_now() + 10 * BRAID_SECOND;
	crowd_receive(message_count, message_size);
	CHECK(sim_now() < 2 * BRAID_SECOND);
}

SIM_TEST(received_injects_need_nothing_of_their_sender, 2)
{
	run_injects(1, 60000, 1000, inject_and_stop);
}

static void write_with_data_unheard(void)
{
	static uint64_t word;
	struct fi_cq_tagged_entry entry;
	struct fid_mr *region;
	ssize_t result;

	if (sim_my_rank()) {
		fi_addr_t target = crowd_insert(0);

		crowd_barrier();
		for (uint32_t number = 0; number < message_count; number++) {
			while ((result = fi_inject_writedata(sim_me()->ep, &word, sizeof(word),
							     number, target, 0, STAGE_KEY)) ==
			       -FI_EAGAIN)
				sim_sleep(10 * BRAID_US);
			sim_must("fi_inject_writedata", result);
		}
		return;
	}
	SIM_MUST(fi_mr_reg(sim_me()->domain, &word, sizeof(word), FI_REMOTE_WRITE, 0, STAGE_KEY, 0,
			   &region, NULL));
	crowd_barrier();
	sim_sleep(3 * BRAID_SECOND);
	CHECK(SIM_SANITIZED || sim_self()->heap_peak < (long)(24 * SIM_MIB));
	for (uint32_t number = 0; number < message_count; number++) {
		while ((result = fi_cq_read(sim_me()->cq, &entry, 1)) == -FI_EAGAIN)
			sim_sleep(BRAID_US);
		CHECK(result == 1 && entry.data == number);
	}
	/* Once the queue is read, the rest must come at full speed. */
	CHECK(sim_now() < 6 * BRAID_SECOND);
	SIM_MUST(fi_close(&region->fid));
}

SIM_TEST(flood_of_writes_with_cq_data_slows_its_sender, 1)
{
	run_injects(1, 300000, sizeof(uint64_t), write_with_data_unheard);
}
