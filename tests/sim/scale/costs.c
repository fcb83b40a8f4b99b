/* What each size of message costs a NIC and a processor, in things that can be counted. */
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <string.h>

#include "tests/sim/scale/pair.h"

#define MESSAGES 256
#define CROSSING_NS BRAID_US
#define CONNECTING_SIZE (2 * SIM_KIB)

enum memory {
	CACHED,
	REGISTERED, /* by the application */
	UNCACHED
};

/* For each message, at both ends. docs/performance.md has this table. */
static const struct size_class {
	size_t size;
	enum memory memory;
	unsigned copies, posts;
	double most_completions;
	unsigned crossings, registrations;
} classes[] = {
	{8, CACHED, 0, 1, 1.0 / 64, 1, 0}, /* whose copies are too short to be calls */
	{4 * SIM_KIB, CACHED, 2, 1, 1.0 / 32, 1, 0}, {16 * SIM_KIB, CACHED, 2, 2, 2.0 / 32, 1, 0},
	{16 * SIM_KIB, REGISTERED, 0, 3, 1.1, 3, 0}, {32 * SIM_KIB, CACHED, 0, 3, 1.1, 3, 0},
	{SIM_MIB, CACHED, 0, 3, 1.1, 3, 0},	     {32 * SIM_KIB, UNCACHED, 2, 4, 4.0 / 32, 1, 0},
	{64 * SIM_KIB, UNCACHED, 2, 11, 1.2, 3, 0},  {SIM_MIB, UNCACHED, 0, 3, 1.1, 3, 2},
};

static const struct size_class *class;
static uint64_t counts[SIM_COUNTER_COUNT], sent_ns, travel_ns;

static void count(int sign)
{
	for (int i = 0; i < SIM_COUNTER_COUNT; i++)
		counts[i] += sign * sim_self()->counters[i];
}

static void play(char *memory, void *descriptor, int messages)
{
	for (int i = 0; i < messages; i++) {
		if (i % 2 == sim_my_rank()) {
			sent_ns = sim_now();
			pair_send(memory, class->size, descriptor);
			continue;
		}
		pair_receive(memory + class->size, class->size, descriptor);
		pair_await(0);
		travel_ns += sim_now() - sent_ns;
	}
	pair_await(0);
}

static void play_and_count(void)
{
	char *memory = pair_buffer(2 * class->size);
	struct fid_mr *mr = NULL;

	if (class->memory == REGISTERED)
		SIM_MUST(fi_mr_reg(sim_me()->domain, memory, 2 * class->size, FI_SEND | FI_RECV, 0,
				   1, 0, &mr, NULL));
	pair_connect(CONNECTING_SIZE);
	play(memory, mr ? fi_mr_desc(mr) : NULL, 4);
	pair_meet();
	travel_ns = 0;
	count(-1);
	play(memory, mr ? fi_mr_desc(mr) : NULL, MESSAGES);
	count(1);
	pair_meet();
	if (mr)
		SIM_MUST(fi_close(&mr->fid));
}

/* A port of 400 Gb/s and a processor that copies 10 GB/s. The cable is faster, to time crossings.
 */
static void gather(void)
{
	pair_gather(400);
	for (int rank = 0; rank < 2; rank++) {
		pair_device(rank)->nic->bytes_per_us = 10000000;
		pair_host(rank)->copy_bytes_per_us = 10000;
		crowd[rank].rc_max = "1";
	}
	sim_latency_ns = CROSSING_NS;
	sim_costs.doorbell_ns = 0;
}

static double each(enum sim_counter counter)
{
	return (double)counts[counter] / MESSAGES;
}

static bool is_near(double value, unsigned expected)
{
	return value >= expected && value < expected + 0.05;
}

SIM_TEST(each_size_class_has_its_counts, SIM_LENGTH(classes))
{
	class = &classes[(sim_current_seed() - 1) % SIM_LENGTH(classes)];
	gather();
	pair_host(0)->lacks_watch = pair_host(1)->lacks_watch = class->memory == UNCACHED;
	crowd_run(play_and_count, 10 * BRAID_SECOND);

	double copies = each(SIM_COPIED_BYTES) / (double)class->size;
	double posts = each(SIM_RC_SENDS) + each(SIM_RC_READS) + each(SIM_UD_SENDS);
	uint64_t crossings = travel_ns / MESSAGES / CROSSING_NS;
	printf("# %zu bytes: %.2f copies, %.2f posts, %.3f completions, %" PRIu64
	       " crossings, %.2f registrations\n",
	       class->size, copies, posts, each(SIM_SEND_COMPLETIONS), crossings,
	       each(SIM_MRS_CREATED));
	CHECK(is_near(copies, class->copies) && is_near(posts, class->posts));
	CHECK(each(SIM_SEND_COMPLETIONS) <= class->most_completions + 2.0 / MESSAGES);
	CHECK_EQ(crossings, class->crossings);
	CHECK_EQ(counts[SIM_MRS_CREATED], class->registrations * MESSAGES);
	/* Each frame is posted as soon as it is full. */
	CHECK(class->size > 32 * SIM_KIB || is_near(each(SIM_DOORBELLS), class->posts));
}

SIM_TEST(small_message_is_one_short_inline_post_by_the_best_calls, 3)
{
	enum sim_calls calls = sim_current_seed() % 3;

	class = classes;
	gather();
	pair_device(0)->calls = pair_device(1)->calls = calls;
	crowd_run(play_and_count, 10 * BRAID_SECOND);
	CHECK_EQ(counts[SIM_RC_BYTES], 32 * MESSAGES);
	CHECK_EQ(counts[SIM_INLINE_SENDS], counts[SIM_RC_SENDS] + counts[SIM_UD_SENDS]);
	CHECK_EQ(counts[SIM_EXTENDED_POSTS],
		 calls >= SIM_EXTENDED_CALLS ? counts[SIM_DOORBELLS] : 0);
	CHECK_EQ(counts[SIM_EXTENDED_POLLS] >= MESSAGES, calls >= SIM_EXTENDED_CALLS);
	CHECK_EQ(counts[SIM_LOCKED_POSTS], calls == SIM_THREAD_DOMAINS ? 0 : counts[SIM_DOORBELLS]);
	/* All but the word that each rank's peers read to flush their writes. */
	CHECK_EQ(sim_total(SIM_RELAXED_MRS), sim_total(SIM_MRS_CREATED) - 2);
}

SIM_TEST(rendezvous_starts_where_the_costs_put_it, 5)
{
	static const struct {
		struct size_class class;
		unsigned gigabits, copy_bytes_per_us, registration_us;
		bool is_read;
	} cases[] = {
		{{.size = 24 * SIM_KIB}, 400, 10000, 16, true},
		{{.size = 24 * SIM_KIB}, 100, 10000, 16, false},
		{{.size = 24 * SIM_KIB}, 400, 40000, 16, false},
		{{.size = 384 * SIM_KIB, .memory = UNCACHED}, 400, 4000, 16, true},
		{{.size = 384 * SIM_KIB, .memory = UNCACHED}, 400, 4000, 100, false},
	};
	size_t at = (sim_current_seed() - 1) % SIM_LENGTH(cases);

	class = &cases[at].class;
	gather();
	sim_costs.registration_ns = cases[at].registration_us * BRAID_US;
	for (int rank = 0; rank < 2; rank++) {
		sim_set_gigabits(pair_device(rank)->nic, cases[at].gigabits);
		pair_host(rank)->copy_bytes_per_us = cases[at].copy_bytes_per_us;
		pair_host(rank)->lacks_watch = class->memory == UNCACHED;
	}
	crowd_run(play_and_count, 10 * BRAID_SECOND);
	CHECK_EQ(counts[SIM_RC_READ_BYTES], cases[at].is_read ? MESSAGES * class->size : 0);
}

#define BATCH 100

static void write_a_batch(void)
{
	sim_open();

	struct sim_region *region = stage_open_target(BATCH * SIM_KIB);
	if (sim_my_rank() == 0) {
		count(-1);
		for (int i = 0; i < BATCH; i++)
			SIM_WRITE(.region = region, .offset = i * SIM_KIB,
				  .size = SIM_PICK(8, 200));
		sim_await_all();
		count(1);
	}
	sim_barrier();
}

SIM_TEST(batch_of_writes_needs_one_flushing_read, 3)
{
	stage_ranks(STAGE_RC, 2);
	sim_run_job(write_a_batch, 10 * BRAID_SECOND);
	CHECK_EQ(counts[SIM_RC_WRITES], BATCH);
	CHECK_EQ(counts[SIM_RC_READS], 1);
}
