/* The ways from one host's GPU to another's, over the stand-in for CUDA. */
#include "tests/cuda/stand_in/control.h"
#include "tests/sim/scenarios/stage.h"

#define RAIL_COUNT 2
#define REPEATS 4
#define SIZE (700 * SIM_KIB)

static uint64_t registrations, read_bytes, copied_bytes;

static void stage_gpus(bool takes_dmabufs, bool has_peer_memory)
{
	stage_rails(STAGE_RC, RAIL_COUNT, 1000);
	for (int i = 0; i < 2 * RAIL_COUNT; i++) {
		stage_host(i % 2)->needs_fork_protection = false;
		stage_host(i % 2)->has_steady_memory = true;
		stage_device(i % 2, i / 2)->takes_dmabufs = takes_dmabufs;
		stage_device(i % 2, i / 2)->has_peer_memory = has_peer_memory;
	}
	sim_use_gpu(1000);
}

static void connect_all_rails(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(1, SIZE);
	sim_poll_for(50 * BRAID_MS);
	stage_warm_up();
	sim_barrier();
}

static struct sim_operation *pass(struct sim_request request)
{
	request.peer = 1 - sim_my_rank();

	struct sim_operation *operation =
		(sim_my_rank() ? sim_start_receive : sim_start_send)(request);
	sim_await(operation);
	return operation;
}

static void repeat_a_send(void)
{
	struct sim_operation *last = NULL;

	connect_all_rails();
	registrations -= sim_self()->counters[SIM_GPU_MRS];
	read_bytes -= sim_self()->counters[SIM_RC_READ_BYTES];
	copied_bytes -= sim_self()->counters[SIM_COPIED_BYTES];
	for (int i = 0; i < REPEATS; i++)
		last = pass((struct sim_request){.size = SIZE, .reuses = last});
	copied_bytes += sim_self()->counters[SIM_COPIED_BYTES];
	registrations += sim_self()->counters[SIM_GPU_MRS];
	read_bytes += sim_self()->counters[SIM_RC_READ_BYTES];
}

static void check_direct(bool takes_dmabufs, bool has_peer_memory)
{
	stage_gpus(takes_dmabufs, has_peer_memory);
	sim_run_job(repeat_a_send, 60 * BRAID_SECOND);
	CHECK_EQ(registrations, 2 * RAIL_COUNT);
	CHECK_EQ(read_bytes, REPEATS * SIZE);
}

SIM_TEST(nics_read_a_gpu_by_dmabuf_and_register_it_once, 2)
{
	check_direct(true, false);
}

SIM_TEST(nics_read_a_gpu_by_peer_memory_and_register_it_once, 2)
{
	stand_in_faults.lacks_dmabuf = sim_one_in(2);
	check_direct(stand_in_faults.lacks_dmabuf, true);
}

/* At one end or at both. The processor copies next to nothing. */
SIM_TEST(gpu_data_is_read_from_bounce_buffers_where_no_nic_reaches_it, 6)
{
	int lucky_rank = (int)(sim_current_seed() % 3);

	stage_gpus(false, false);
	for (int rail = 0; rail < RAIL_COUNT && lucky_rank < 2; rail++)
		stage_device(lucky_rank, rail)->takes_dmabufs = true;
	sim_run_job(repeat_a_send, 60 * BRAID_SECOND);
	CHECK_EQ(read_bytes, REPEATS * SIZE);
	CHECK(copied_bytes < SIZE / 10);
}

#define BURST 5

static void cut_rails_in_a_burst(void)
{
	connect_all_rails();
	for (int i = 0; i < BURST; i++) {
		struct sim_request request = {.peer = 1 - sim_my_rank(),
					      .size = sim_my_rank() && i == 1 ? SIZE / 2 : SIZE,
					      .segments = 1 + sim_below(2)};

		(sim_my_rank() ? sim_start_receive : sim_start_send)(request);
	}
	for (int rail = 0; rail < RAIL_COUNT && sim_my_rank(); rail++) {
		sim_poll_for(sim_below(BURST * SIZE / 2));
		sim_verbs_break_all(stage_device((int)sim_below(2), rail), IBV_QPT_RC);
	}
	sim_await_all();
	sim_barrier();
}

SIM_TEST(gpu_data_outlives_broken_connections, 8)
{
	stage_gpus(false, false);
	for (int i = 0; i < 2 * RAIL_COUNT; i++)
		stage_device(i % 2, i / 2)->takes_dmabufs = sim_one_in(3);
	sim_use_gpu(SIM_PICK(700, 1000));
	sim_run_job(cut_rails_in_a_burst, 60 * BRAID_SECOND);
}

/* The verbs model fails a test that uses a region of memory that has been freed. */
static void free_and_allocate_again(void)
{
	connect_all_rails();

	long held = sim_self()->held[SIM_REGISTERED_BYTES];
	const void *address = NULL;
	for (int i = 0; i < REPEATS; i++) {
		struct sim_operation *operation = pass((struct sim_request){.size = SIZE});

		sim_barrier();
		CHECK(!address || operation->buffer.block_on_gpu == address);
		address = operation->buffer.block_on_gpu;
		CHECK(sim_self()->held[SIM_REGISTERED_BYTES] > held);
		CHECK(sim_buffer_destroy(&operation->buffer));
		/* The ranks share the stand-in's addresses, so they take turns. */
		sim_barrier();
		sim_sleep(sim_my_rank() * BRAID_MS);
	}
	sim_sleep(BRAID_SECOND);
	CHECK_EQ(sim_self()->held[SIM_REGISTERED_BYTES], held);
}

SIM_TEST(a_freed_gpu_buffer_is_never_served_from_the_cache_and_soon_leaves_it, 2)
{
	stage_gpus(true, false);
	sim_run_job(free_and_allocate_again, 60 * BRAID_SECOND);
}

static void access_a_window(void)
{
	sim_open();

	struct sim_region *region = stage_open_target(SIZE);
	for (size_t size = 8; size <= SIZE && !sim_my_rank(); size *= 16) {
		uint64_t written = sim_self()->counters[SIM_RC_WRITE_BYTES];

		CHECK(!sim_await(SIM_WRITE(.region = region, .size = size)));
		CHECK_EQ(sim_self()->counters[SIM_RC_WRITE_BYTES] - written, size);
		CHECK(!sim_await(SIM_READ(.region = region, .size = size)));
	}
	sim_barrier();
}

SIM_TEST(a_nic_writes_to_a_window_on_a_gpu, 2)
{
	stage_gpus(true, false);
	sim_ranks[0].mr_mode = sim_ranks[1].mr_mode =
		FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	sim_run_job(access_a_window, 60 * BRAID_SECOND);
}

static size_t failing_size;
static int failing_rank;

static int expected_error(void)
{
	if (failing_rank)
		return sim_my_rank() ? FI_EIO : 0;
	if (!sim_my_rank())
		return FI_EIO;
	/* An eager message takes its channel with it. */
	return failing_size < SIZE ? FI_EHOSTUNREACH : FI_EREMOTEIO;
}

static void send_while_copies_fail(void)
{
	sim_open();
	stage_warm_up();
	sim_barrier();
	stand_in_faults.fails_copies = true;
	sim_use_gpu(sim_my_rank() == failing_rank ? 1000 : 0);

	struct sim_request request = {.size = failing_size, .tolerated_error = expected_error()};
	CHECK_EQ(pass(request)->result.err, expected_error());
	sim_barrier();
}

SIM_TEST(a_copy_that_fails_gives_errors_and_no_wrong_bytes, 16)
{
	failing_size = SIM_PICK(8, 20 * SIM_KIB, SIZE);
	failing_rank = (int)sim_below(2);
	stage_ranks(STAGE_UDP, 2);
	sim_ranks[0].tolerates_orphan_errors = sim_ranks[1].tolerates_orphan_errors = true;
	sim_use_gpu(0);
	sim_run_job(send_while_copies_fail, 60 * BRAID_SECOND);
}
