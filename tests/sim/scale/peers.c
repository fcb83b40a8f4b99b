/* What one endpoint pays for many peers: memory, pinned memory, and time in an idle poll. */
#include <stdio.h>
#include <time.h>

#include "tests/sim/core/sanitizer.h"
#include "tests/sim/scale/crowd.h"

#define SETTLE_NS (4 * BRAID_SECOND)
#define POLL_GAP_NS 500

static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * BRAID_SECOND + (double)now.tv_nsec;
}

/* Over a whole round of visits, less the cost of reading the clock. */
static double time_idle_poll(void)
{
	const uint64_t count = BRAID_SECOND / POLL_GAP_NS;
	double total_ns = 0;

	/* Simulating the others would empty this rank's caches. */
	for (int rank = 1; rank < crowd_size; rank++)
		sim_stop(crowd[rank].process, BRAID_SECOND);
	for (uint64_t i = 0; i < count; i++) {
		double before_ns = cpu_ns(), start_ns = cpu_ns();

		CHECK_EQ(fi_cq_read(sim_me()->cq, &(struct fi_cq_tagged_entry){0}, 1), -FI_EAGAIN);
		total_ns += cpu_ns() - start_ns - (start_ns - before_ns);
		sim_sleep(POLL_GAP_NS);
	}
	return total_ns / (double)count;
}

static bool measures_time;

static void greet_everyone(void)
{
	const struct sim_process *self = sim_self();
	long pinned = self->held[SIM_LOCKED_BYTES], heap = self->heap_bytes;
	int peer_count = crowd_size - 1;

	for (int rank = 1; rank < crowd_size; rank++)
		crowd_insert(rank);
	CHECK_EQ(self->counters[SIM_AHS_CREATED] + self->counters[SIM_UD_SENDS] +
			 self->counters[SIM_PMIX_FETCHES],
		 0);

	long unused_bytes = (self->heap_bytes - heap) / peer_count;
	uint64_t start_ns = sim_now();
	heap = self->heap_bytes;
	for (int peer = 0; peer < peer_count; peer++)
		crowd_inject(peer, 0, 8);
	crowd_receive(peer_count, 8);

	uint64_t contact_ns = sim_now() - start_ns;
	long busy_bytes = (self->heap_bytes - heap) / peer_count;
	sim_sleep(SETTLE_NS);

	long idle_bytes = (self->heap_bytes - heap) / peer_count;
	printf("# %d peers: first round trip with all %.2f ms; bytes each: unused %ld, busy %ld, idle %ld; pinned %ld KiB\n",
	       peer_count, (double)contact_ns / BRAID_MS, unused_bytes, busy_bytes, idle_bytes,
	       pinned / 1024);
	if (measures_time)
		printf("# %d peers: an idle poll takes %.1f ns\n", peer_count, time_idle_poll());
	CHECK_EQ(self->held[SIM_LOCKED_BYTES], pinned);
	/* With fewer, the pools that any traffic fills count for too much. */
	CHECK(peer_count < 1000 || SIM_SANITIZED || (unused_bytes <= 128 && idle_bytes <= 1024));
}

static void greet_or_answer(void)
{
	if (sim_my_rank()) {
		crowd_receive(1, 8);
		crowd_inject(crowd_insert(0), 0, 8);
	} else {
		greet_everyone();
	}
	crowd_barrier();
}

/* Each on a host of its own, so that each needs an address handle. */
static void measure(int peer_count)
{
	crowd_gather(1 + peer_count, 1, "ud,rc");
	crowd_shrink_others();
	sim_launcher.has_pmix = true;
	crowd[0].reports_sources = true;
	crowd_run(greet_or_answer, 60 * BRAID_SECOND);
}

SIM_TEST(peers_cost_little_memory, 1)
{
	measure(1000);
}

SIM_TEST(benchmark_peers, 4)
{
	static const int counts[] = {10, 100, 1000, 10000};

	measures_time = true;
	measure(counts[(sim_current_seed() - 1) % SIM_LENGTH(counts)]);
}

static void heat_every_connection(void)
{
	const struct sim_process *self = sim_self();
	fi_addr_t hub = sim_my_rank() ? crowd_insert(0) : FI_ADDR_NOTAVAIL;

	for (uint32_t number = 0; sim_my_rank() && number < 100; number++)
		crowd_inject(hub, number, 8);
	if (!sim_my_rank()) {
		crowd_receive((size_t)(crowd_size - 1) * 100, 8);
		crowd_poll_for(100 * BRAID_MS);
		printf("# %ld queue pairs; pinned %ld KiB\n", self->held[SIM_RC_QP],
		       self->held[SIM_LOCKED_BYTES] / 1024);
		CHECK_EQ(self->counters[SIM_RC_PEAK], 128);
		CHECK(self->held[SIM_REGISTERED_BYTES] <= 44 * (long)SIM_MIB);
		CHECK(self->held[SIM_LOCKED_BYTES] <= 51 * (long)SIM_MIB);
	}
	crowd_barrier();
}

SIM_TEST(pinned_memory_and_queue_pairs_have_a_ceiling, 1)
{
	crowd_gather(200, 1, "ud,rc");
	crowd_shrink_others();
	crowd_run(heat_every_connection, 60 * BRAID_SECOND);
}

#define PORTS 8

static void stay_silent_and_then_talk(void)
{
	const struct sim_process *self = sim_self();

	crowd_poll_for(100 * BRAID_MS);

	long silent_bytes = self->held[SIM_LOCKED_BYTES];
	crowd_barrier();
	crowd_inject(crowd_insert(!sim_my_rank()), 0, 8);
	crowd_receive(1, 8);
	crowd_poll_for(100 * BRAID_MS);
	if (sim_my_rank() == 0)
		printf("# %d ports pin %ld KiB, and %ld KiB once one is in use\n", PORTS,
		       silent_bytes / 1024, self->held[SIM_LOCKED_BYTES] / 1024);
	/* Even with two endpoints each, 128 such ranks pin less than 2 GiB. */
	CHECK(silent_bytes <= 8 * (long)SIM_MIB);
	CHECK(self->held[SIM_LOCKED_BYTES] > silent_bytes + 7 * (long)SIM_MIB);
	CHECK(self->held[SIM_LOCKED_BYTES] < silent_bytes + 9 * (long)SIM_MIB);
	crowd_barrier();
}

SIM_TEST(rails_that_carry_nothing_pin_little, 1)
{
	for (int rank = 0; rank < 2; rank++) {
		struct sim_host *host = sim_add_host();

		for (int port = 0; port < PORTS; port++)
			sim_add_infiniband(host, 1 + port)->limits.max_qp_wr = 16384;
	}
	crowd_gather_on_hosts();
	crowd_run(stay_silent_and_then_talk, 60 * BRAID_SECOND);
}
