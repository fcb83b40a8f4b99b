/* What becomes of peers that fall idle: they sleep, and give up connections that others need. */
#include "tests/sim/scenarios/stage.h"

#define LONG_NS (5 * BRAID_SECOND)
#define STEP_NS (25 * BRAID_MS)

static void talk_between_silences(void)
{
	sim_open();
	for (int i = 0; i < 3; i++) {
		stage_ping_pong(3, 1000 * i);
		sim_poll_for(100 * BRAID_MS);

		long awake_bytes = sim_self()->heap_bytes;
		sim_sleep(LONG_NS);
		CHECK(sim_faults.loss || sim_self()->heap_bytes < awake_bytes - 400);
		sim_barrier();
	}
	/* The lane that it slept on may be gone when it wakes. */
	if (sim_my_rank() == 0)
		stage_nic(0, sim_below(2))->loses_received = true;
	stage_ping_pong(3, 100 * SIM_KIB);
}

SIM_TEST(idle_peer_sleeps_and_wakes_where_it_was, 30)
{
	stage_rails(sim_one_in(2) ? STAGE_UD : STAGE_UDP, 2, 1250);
	sim_faults.loss = sim_faults.duplication = sim_faults.delay = SIM_PICK(0, 100);
	sim_run_job(talk_between_silences, 120 * BRAID_SECOND);
}

static void exchange_for(int peer, uint64_t duration_ns)
{
	for (uint64_t step = 0; step < duration_ns / STEP_NS; step++) {
		for (int other = 0; other < sim_job_size; other++) {
			if (other == sim_my_rank() || (peer != SIM_ANY_RANK && other != peer))
				continue;
			for (int i = 0; i < 4; i++) {
				/* The driver keeps every buffer until the job ends. */
				size_t size = i || step % 10 ? 8 : 40 * SIM_KIB;

				SIM_SEND(.peer = other, .size = size);
				SIM_RECEIVE(.peer = other, .size = size);
			}
		}
		sim_await_all();
		sim_poll_for(STEP_NS);
	}
}

/* Rank 0 has one queue pair, and works with each of the others in turn. */
static void change_partners(void)
{
	sim_open();
	for (int partner = 1; partner < sim_job_size; partner++) {
		uint64_t before = sim_self()->counters[SIM_RC_SENDS];

		if (sim_my_rank() == 0 || sim_my_rank() == partner) {
			exchange_for(sim_my_rank() ? 0 : partner, LONG_NS);
			CHECK(sim_self()->counters[SIM_RC_SENDS] > before + 100);
		}
		sim_barrier();
	}
}

SIM_TEST(cold_peer_gives_its_connection_to_a_busy_one, 3)
{
	stage_ranks(STAGE_RC, 4);
	sim_ranks[0].rc_max = "1";
	sim_faults.loss = SIM_PICK(0, 10);
	sim_run_job(change_partners, 120 * BRAID_SECOND);
}

static void stay_busy_with_all(void)
{
	sim_open();
	exchange_for(SIM_ANY_RANK, LONG_NS);
	sim_barrier();
}

SIM_TEST(busy_peers_beyond_the_budget_do_not_thrash, 1)
{
	stage_ranks(STAGE_RC, 5);
	for (int rank = 0; rank < sim_job_size; rank++)
		sim_ranks[rank].rc_max = "2";
	sim_run_job(stay_busy_with_all, 120 * BRAID_SECOND);
	CHECK(sim_total(SIM_RC_CONNECTED) >= 6 && sim_total(SIM_RC_CONNECTED) <= 5 * 2);
}

static void lie_idle(void)
{
	sim_open();
	stage_warm_up();
	stage_ping_pong(1, SIM_MIB);
	sim_sleep(3 * BRAID_SECOND);

	uint64_t before = sim_self()->counters[SIM_WAKE_UPS];
	sim_sleep(10 * BRAID_SECOND);
	CHECK(sim_self()->counters[SIM_WAKE_UPS] - before <= 10 * 10);
	sim_barrier();
}

SIM_TEST(idle_rank_wakes_at_most_ten_times_a_second, 8)
{
	stage_ranks(stage_any_link(), 2);
	sim_run_job(lie_idle, 60 * BRAID_SECOND);
}

static bool loses_one_packet(struct sim_packet *packet BRAID_UNUSED)
{
	sim_faults.drops = NULL;
	return true;
}

/* The send must rouse its own progress thread, and the resend that of the receiver. */
static void send_once_between_computations(void)
{
	sim_open();
	stage_warm_up();
	sim_barrier();
	sim_sleep(BRAID_SECOND + sim_below(BRAID_SECOND / 2));
	if (sim_my_rank() == 0) {
		sim_faults.drops = loses_one_packet;

		const struct sim_operation *send =
			SIM_SEND(.peer = 1, .size = 8, .flags = FI_DELIVERY_COMPLETE);
		sim_sleep(40 * BRAID_MS);
		sim_drain_completions();
		CHECK(send->completed_at);
	} else {
		sim_sleep(BRAID_SECOND);
		sim_await(SIM_RECEIVE(.peer = 0, .size = 8));
	}
	sim_barrier();
}

SIM_TEST(dozing_rank_is_as_quick_as_one_that_computes, 12)
{
	stage_ranks(stage_any_link(), 2);
	sim_run_job(send_once_between_computations, 60 * BRAID_SECOND);
}
