/*
 * Windows, pipelining and numbers of queue pairs, on fast links. The model sees no processor time,
 * and few of a NIC's costs are published, so each seed draws them from a wide range.
 */
#include <stdio.h>
#include <string.h>

#include "tests/sim/scale/pair.h"

/* As in the OSU benchmarks. */
#define WINDOW 64
/* More than a window, since receives may end out of order. */
#define SLICES 128
#define STREAMED 512
#define GPU_SIZE (64 * SIM_MIB)
#define LONG_SIZE (192 * SIM_MIB)

static unsigned gigabits;

static void gather_with_any_costs(unsigned speed)
{
	uint64_t ceiling = SIM_PICK(0, 20000, 35000, 38000);

	pair_gather(gigabits = speed);
	pair_device(0)->qp_read_bytes_per_us = pair_device(1)->qp_read_bytes_per_us = ceiling;
	sim_latency_ns = sim_spread(500, 5 * BRAID_US);
	sim_costs = (struct sim_costs){.doorbell_ns = sim_spread(40, 2 * BRAID_US),
				       .command_ns = sim_spread(50 * BRAID_US, 2 * BRAID_MS),
				       .registration_ns = sim_spread(5 * BRAID_US, 300 * BRAID_US),
				       .registration_ns_per_mib =
					       sim_spread(10 * BRAID_US, 200 * BRAID_US)};
}

static uint64_t first_ns, last_ns, read_bytes;

/* From the first request until the last byte has left. */
static void time_reads(struct sim_packet *packet)
{
	if (sim_wire_kind_of(packet) == SIM_WIRE_READ && !first_ns)
		first_ns = sim_now();
	if (sim_wire_kind_of(packet) != SIM_WIRE_READ_RESPONSE || packet->size < SIM_KIB)
		return;
	last_ns = sim_now();
	read_bytes += packet->size;
}

static void check_link_was_busy(uint64_t bytes, double least_percent)
{
	double percent = 100.0 * 8 * (double)bytes / gigabits / (double)(last_ns - first_ns);

	printf("# at %u Gb/s the link is %.1f%% busy\n", gigabits, percent);
	CHECK_EQ(read_bytes, bytes);
	CHECK(percent >= least_percent && percent <= 100);
}

static void stream(char *memory, int count)
{
	for (int i = 0; i < count; i++) {
		pair_await(WINDOW - 1);
		if (sim_my_rank())
			pair_receive(memory + i % SLICES * SIM_MIB, SIM_MIB, NULL);
		else
			pair_send(memory, SIM_MIB, NULL);
	}
	pair_await(0);
	pair_meet();
}

static void stream_megabytes(void)
{
	char *memory = pair_buffer(sim_my_rank() ? SLICES * SIM_MIB : SIM_MIB);

	pair_connect(SIM_MIB);
	stream(memory, SLICES);
	sim_faults.watch = time_reads;
	stream(memory, STREAMED);
}

SIM_TEST(megabyte_messages_keep_the_link_busy, 3)
{
	static const unsigned speeds[] = {100, 400, 800};

	gather_with_any_costs(speeds[sim_current_seed() % SIM_LENGTH(speeds)]);
	crowd_run(stream_megabytes, 60 * BRAID_SECOND);
	check_link_was_busy(STREAMED * SIM_MIB, 95);
}

/* The first message makes the bounce buffers, and registers them. */
static void pass_between_gpus(void)
{
	struct sim_buffer buffer;

	sim_buffer_create(&buffer, GPU_SIZE, 1);
	memset(buffer.segments->iov_base, 'a', GPU_SIZE);
	pair_connect(SIM_MIB);
	for (int i = 0; i < 2; i++) {
		sim_faults.watch = i ? time_reads : NULL;
		if (sim_my_rank())
			pair_receive(buffer.given->iov_base, GPU_SIZE, NULL);
		else
			pair_send(buffer.given->iov_base, GPU_SIZE, NULL);
		pair_await(0);
		pair_meet();
	}
}

/* The GPU's copies take no time here, so this shows only the pauses between portions. */
SIM_TEST(gpu_that_no_nic_reaches_still_keeps_the_link_busy, 2)
{
	gather_with_any_costs(sim_current_seed() % 2 ? 100 : 400);
	sim_use_gpu(1000);
	crowd_run(pass_between_gpus, 60 * BRAID_SECOND);
	check_link_was_busy(GPU_SIZE, gigabits > 100 ? 60 : 90);
}

static void pass_a_long_message(char *memory)
{
	if (sim_my_rank())
		pair_receive(memory, LONG_SIZE, NULL);
	else
		pair_send(memory, LONG_SIZE, NULL);
}

static uint64_t test_interval_ns;

static void test_now_and_then(void)
{
	char *memory = pair_buffer(LONG_SIZE);

	pair_connect(SIM_MIB);
	pair_poll_for(2 * BRAID_SECOND);
	pair_meet();
	sim_faults.watch = time_reads;
	pass_a_long_message(memory);
	while (sim_me()->pending) {
		sim_sleep(test_interval_ns);
		pair_test();
	}
	pair_meet();
}

SIM_TEST(program_that_seldom_tests_still_fills_the_link, 2)
{
	test_interval_ns = sim_current_seed() % 2 ? BRAID_MS : 100 * BRAID_MS;
	gather_with_any_costs(400);
	crowd_run(test_now_and_then, 60 * BRAID_SECOND);
	check_link_was_busy(LONG_SIZE, 90);
}

#define INCAST_SENDERS 1000
#define RATED 4000

static uint32_t incast_count;
static size_t rated_size;
static int rating; /* the number of the pair's run that is under way */

/* Returns the receiver's time for it. */
static uint64_t rate_the_pair(int number, fi_addr_t target)
{
	if (sim_my_rank() == 0) {
		rating = number;
		sim_stir(crowd[1].process);
		crowd_receive_one(RATED, 8);

		uint64_t start_ns = sim_now();
		crowd_receive(RATED, rated_size);
		rating = -number;
		return sim_now() - start_ns;
	}
	while (rating != number)
		crowd_poll_for(1);
	crowd_inject(target, RATED, 8);
	for (uint32_t i = 0; i < RATED; i++)
		crowd_inject(target, i, rated_size);
	while (rating == number) {
		pair_test();
		sim_sleep(100);
	}
	return 0;
}

static void rate_around_an_incast(void)
{
	fi_addr_t target = crowd_insert(0);
	uint64_t before_ns = 0;

	for (int number = 1; sim_my_rank() < 2 && number <= 3; number++) {
		crowd_poll_for(10 * BRAID_MS);
		before_ns = rate_the_pair(number, target);
	}
	crowd_barrier();
	for (uint32_t i = 0; sim_my_rank() >= 2 && i < incast_count; i++)
		crowd_inject(target, i, 8);
	if (sim_my_rank() == 0)
		crowd_receive((size_t)INCAST_SENDERS * incast_count, 8);

	uint64_t after_ns = sim_my_rank() < 2 ? rate_the_pair(4, target) : 0;
	if (sim_my_rank() == 0) {
		double percent = 100.0 * (double)before_ns / (double)after_ns;

		printf("# %u Gb/s, %ld connections: %zu-byte messages keep %.0f%% of their rate\n",
		       gigabits, sim_self()->held[SIM_RC_QP], rated_size, percent);
		CHECK(percent >= 80);
	}
	crowd_barrier();
}

/* With many messages each, the senders also take all the connections that there are. */
static void converge(unsigned speed, uint32_t count, size_t size)
{
	crowd_gather(2 + INCAST_SENDERS, 1, "ud,rc");

	struct ibv_device_attr limits = pair_device(1)->limits;
	crowd_shrink_others();
	pair_device(1)->limits = limits;
	pair_device(1)->saves_descriptors = false;
	for (int rank = 0; rank < crowd_size; rank++)
		sim_set_gigabits(pair_device(rank)->nic, gigabits = speed);
	incast_count = count;
	rated_size = size;
	crowd_run(rate_around_an_incast, 60 * BRAID_SECOND);
}

SIM_TEST(pair_keeps_its_rate_after_an_incast, 1)
{
	converge(400, 2, 8);
}

SIM_TEST(benchmark_rate_after_incast, 12)
{
	static const unsigned speeds[] = {100, 400, 800};
	uint64_t seed = sim_current_seed();

	sim_latency_ns = sim_spread(500, 2 * BRAID_US);
	converge(speeds[seed % 3], seed / 3 % 2 ? 500 : 2, seed / 6 % 2 ? 8 * SIM_KIB : 8);
}
