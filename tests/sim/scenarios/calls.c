/* FI_EP_MSG: connections that come about, or do not, on a network with faults. */
#include <rdma/fi_cm.h>

#include "tests/sim/model/outage.h"
#include "tests/sim/random/rails.h"
#include "tests/sim/scenarios/stage.h"

#define MESSAGE_SIZE (2 * SIM_MIB)

static void talk_and_shut_down(void)
{
	sim_open();

	struct sim_region *region = stage_open_target(256 * SIM_KIB);
	for (int i = 0; i < 20; i++) {
		SIM_SEND(.peer = !sim_my_rank(), .size = sim_spread(0, 100 * SIM_KIB));
		SIM_RECEIVE(.peer = !sim_my_rank(), .size = 100 * SIM_KIB);
	}
	if (sim_my_rank() == 0) {
		CHECK(!sim_await(
			SIM_WRITE(.region = region, .size = 200 * SIM_KIB, .has_data = true)));
		CHECK(!sim_await(SIM_READ(.region = region, .size = 200 * SIM_KIB)));
		CHECK(!sim_await(SIM_FETCH(.region = region, .size = 64, .op = FI_SUM)));
	}
	sim_await_all();
	sim_barrier();
	if (sim_my_rank() == 0) {
		SIM_SEND(.peer = 1, .size = 1000, .is_inject = true);
		SIM_MUST(fi_shutdown(sim_me()->ep, 0));
	}
	CHECK(!sim_await_event(FI_SHUTDOWN));
	if (sim_my_rank() == 1)
		CHECK(!sim_await(SIM_RECEIVE(.peer = 0, .size = 1000)));
}

/* A second request for one call would be taken for the shutdown event, and fail. */
SIM_TEST(connection_survives_loss_duplication_and_delay, 60)
{
	stage_connection(stage_any_link());
	sim_faults.loss = SIM_PICK(0, 50, 200);
	sim_faults.duplication = sim_faults.delay = SIM_PICK(0, 200);
	sim_faults.longest_delay_ns = 5 * BRAID_MS;
	sim_run_job(talk_and_shut_down, 300 * BRAID_SECOND);
}

static bool is_shutting_down;

/* The first FINs are lost, among them the one that answers a packet which crossed them. */
static bool loses_first_fins(struct sim_packet *packet)
{
	static int lost_count;

	return is_shutting_down && sim_step_of(packet) == SIM_AT_FIN && lost_count++ < 4;
}

static void shut_down_on_a_talker(void)
{
	sim_open();
	stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 0) {
		is_shutting_down = true;
		SIM_MUST(fi_shutdown(sim_me()->ep, 0));
	} else {
		SIM_SEND(.peer = 0, .size = 8, .tolerated_error = FI_EHOSTUNREACH);
	}
	CHECK(!sim_await_event(FI_SHUTDOWN));
}

SIM_TEST(shutdown_is_repeated_until_it_is_answered, 2)
{
	stage_connection(STAGE_UD);
	sim_ranks[1].tolerates_orphan_errors = true;
	sim_faults.drops = loses_first_fins;
	sim_run_job(shut_down_on_a_talker, 5 * BRAID_SECOND);
}

static void stripe_and_lose_a_rail(void)
{
	uint64_t before[] = {stage_rail_bytes(0), stage_rail_bytes(1)};

	sim_open();
	stage_warm_up();
	/* The second rail's handshake waits behind the first messages' data. */
	stage_ping_pong(6, MESSAGE_SIZE);
	for (int rail = 0; rail < 2; rail++)
		CHECK(stage_rail_bytes(rail) - before[rail] > MESSAGE_SIZE);
	SIM_SEND(.peer = !sim_my_rank(), .size = MESSAGE_SIZE);
	SIM_RECEIVE(.peer = !sim_my_rank(), .size = MESSAGE_SIZE);
	if (sim_my_rank() == 0) {
		sim_poll_for(sim_below(500 * BRAID_US));
		sim_start_outage(stage_nic(sim_below(2), sim_below(2)), sim_below(SIM_OUTAGE_KINDS),
				 SIM_FOR_GOOD);
	}
	sim_await_all();
	stage_ping_pong(1, MESSAGE_SIZE);
	sim_barrier();
}

SIM_TEST(connection_stripes_over_rc_and_outlives_a_rail, 16)
{
	stage_rails(STAGE_RC, 2, 1000);
	sim_launcher.has_pmix = false;
	stage_make_connected();
	sim_run_job(stripe_and_lose_a_rail, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_RC_READ_BYTES) > MESSAGE_SIZE);
}

static void call_in_vain(void)
{
	sim_open_queues();
	if (sim_my_rank() == 1) {
		sim_listen();
		sim_sleep(40 * BRAID_SECOND);
	} else {
		CHECK_EQ(sim_connect(), FI_ETIMEDOUT);
		CHECK(sim_now() >= 10 * BRAID_SECOND && sim_now() < 11 * BRAID_SECOND);
	}
	sim_close();
}

SIM_TEST(unanswered_connect_fails_after_ten_seconds, 2)
{
	stage_connection(STAGE_UDP);
	sim_faults.loss = 1000;
	sim_run_job(call_in_vain, 60 * BRAID_SECOND);
}

static void leave_the_request_open(void)
{
	sim_open_queues();
	if (sim_my_rank() == 1) {
		sim_listen();
		sim_free_request(sim_await_request());
		sim_sleep(40 * BRAID_SECOND);
	} else {
		CHECK(sim_connect());
		CHECK(sim_now() >= 30 * BRAID_SECOND && sim_now() < 31 * BRAID_SECOND);
	}
	sim_close();
}

SIM_TEST(undecided_connect_fails_at_the_timeout, 2)
{
	stage_connection(STAGE_UDP);
	stage_set_timeout("30");
	sim_run_job(leave_the_request_open, 60 * BRAID_SECOND);
}

static void outlive_the_other_end(void)
{
	sim_open();
	stage_warm_up();
	if (sim_my_rank() == 1)
		sim_sleep(BRAID_SECOND);
	sim_kill_rank(1);
	CHECK_EQ(sim_await(SIM_RECEIVE(.peer = 1, .size = 8, .tolerated_error = FI_EHOSTUNREACH)),
		 FI_EHOSTUNREACH);
	CHECK(!sim_await_event(FI_SHUTDOWN));
}

SIM_TEST(death_of_the_other_end_shuts_a_connection_down, 8)
{
	stage_connection(stage_any_link());
	stage_set_timeout("2");
	sim_ranks[0].tolerates_orphan_errors = true;
	sim_run_job(outlive_the_other_end, 60 * BRAID_SECOND);
}
