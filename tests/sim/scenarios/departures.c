/* Closing an endpoint, and peers that die. */
#include <string.h>

#include "tests/sim/scenarios/stage.h"

#define INJECT_COUNT 20

static void inject_and_leave(void)
{
	sim_open();
	sim_barrier();
	for (int i = 0; i < INJECT_COUNT; i++) {
		if (sim_my_rank() == 0)
			SIM_SEND(.peer = 1, .size = sim_spread(0, 8 * SIM_KIB), .is_inject = true);
		else
			sim_await(SIM_RECEIVE(.peer = 0, .size = 8 * SIM_KIB));
	}
}

SIM_TEST(close_drains_injects_under_loss, 40)
{
	stage_ranks(stage_any_link(), 2);
	sim_faults.loss = 200;
	sim_run_job(inject_and_leave, 60 * BRAID_SECOND);
}

static void close_on_dead_peer(void)
{
	uint64_t limit_ns = (sim_me()->timeout ? 3 : 20) * BRAID_SECOND;

	sim_open();
	stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 1)
		sim_poll_for(UINT32_MAX);
	sim_kill_rank(1);
	SIM_SEND(.peer = 1, .size = 100, .is_inject = true);
	SIM_SEND(.peer = 1, .size = 300 * SIM_KIB);
	CHECK(sim_close() < limit_ns + BRAID_SECOND);
}

SIM_TEST(close_with_dead_peer_is_bounded, 12)
{
	stage_ranks(stage_any_link(), 2);
	stage_set_timeout(sim_one_in(2) ? "3" : NULL);
	sim_run_job(close_on_dead_peer, 60 * BRAID_SECOND);
}

static void close_when_done(void)
{
	sim_open();
	stage_warm_up();
	sim_sleep(SIM_PICK(0, 0, sim_below(BRAID_MS), BRAID_SECOND));
	CHECK(sim_close() < 50 * BRAID_MS);
}

SIM_TEST(ordinary_close_is_prompt, 40)
{
	stage_ranks(stage_any_link(), 2);
	sim_run_job(close_when_done, 60 * BRAID_SECOND);
}

static void check_names_dead_peer(const struct sim_operation *operation, uint64_t death_ns)
{
	CHECK_EQ(sim_await(operation), FI_EHOSTUNREACH);
	sim_remark("%s", operation->error_text);
	CHECK(strstr(operation->error_text, stage_host(1)->name));
	CHECK(strstr(operation->error_text, "rank 1"));
	CHECK(operation->completed_ns - death_ns < 8 * BRAID_SECOND);
	/* On one host the kernel can say at once that a process has gone. */
	if (stage_host(0) == stage_host(1))
		return;
	CHECK(strstr(operation->error_text, stage_device(0, 0) ? "sim0" : "eth0"));
	CHECK(operation->completed_ns - death_ns > 4 * BRAID_SECOND);
}

static void outlive_rank_one(void)
{
	sim_open();
	if (sim_my_rank() < 2)
		stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 0) {
		uint64_t death_ns = sim_now();
		bool only_receives = sim_one_in(3);

		sim_kill_rank(1);
		const struct sim_operation *receive =
			SIM_RECEIVE(.peer = 1, .size = 8, .tolerated_error = FI_EHOSTUNREACH);
		if (!only_receives)
			check_names_dead_peer(SIM_SEND(.peer = 1, .size = SIM_PICK(8, SIM_MIB),
						       .flags = FI_MATCH_COMPLETE,
						       .tolerated_error = FI_EHOSTUNREACH),
					      death_ns);
		check_names_dead_peer(receive, death_ns);
		CHECK(!sim_await(SIM_SEND(.peer = 2, .size = 8)));
	} else {
		/* Rank 1 dies in this wait, and rank 2 shows that the survivor still works. */
		CHECK(!sim_await(SIM_RECEIVE(.peer = 0, .size = 8)));
	}
}

SIM_TEST(dead_peer_gives_an_error_that_names_it, 16)
{
	sim_launcher.has_pmix = true;
	stage_ranks(stage_any_link(), 3);
	stage_set_timeout("5");
	sim_run_job(outlive_rank_one, 60 * BRAID_SECOND);
}

static void lose_sender_in_mid_message(void)
{
	sim_open();
	stage_warm_up();
	if (sim_my_rank() == 1) {
		SIM_SEND(.peer = 0, .size = 2 * SIM_MIB);
		sim_poll_for(UINT32_MAX);
	}
	while (sim_await(SIM_RECEIVE(.peer = 1, .flags = FI_PEEK)))
		continue;

	const struct sim_operation *receive = SIM_RECEIVE(.peer = SIM_ANY_RANK, .size = 2 * SIM_MIB,
							  .tolerated_error = FI_EHOSTUNREACH);
	sim_kill_rank(1);
	CHECK_EQ(sim_await(receive), FI_EHOSTUNREACH);
}

SIM_TEST(matched_receive_fails_when_its_sender_dies, 12)
{
	stage_ranks(stage_any_link(), 2);
	stage_set_timeout("5");
	stage_host(0)->refuses_cma = true;
	sim_run_job(lose_sender_in_mid_message, 60 * BRAID_SECOND);
}

static void send_unwanted_and_close(void)
{
	sim_open();
	stage_warm_up();
	SIM_SEND(.peer = 1 - sim_my_rank(), .size = 100 * SIM_KIB,
		 .tolerated_error = FI_EHOSTUNREACH);
	SIM_SEND(.peer = 1 - sim_my_rank(), .size = 20 * SIM_KIB,
		 .tolerated_error = FI_EHOSTUNREACH);
	sim_poll_for(sim_spread(0, BRAID_MS));
	CHECK(sim_close() < 50 * BRAID_MS);
}

SIM_TEST(unmatched_sends_do_not_delay_mutual_close, 16)
{
	stage_ranks(stage_any_link(), 2);
	sim_run_job(send_unwanted_and_close, 60 * BRAID_SECOND);
}

static void send_to_closed_peer(void)
{
	sim_open();
	stage_warm_up();
	if (sim_my_rank() == 1)
		return;
	sim_poll_for(BRAID_SECOND);
	CHECK_EQ(sim_await(SIM_SEND(.peer = 1, .size = 8, .tolerated_error = FI_EHOSTUNREACH)),
		 FI_EHOSTUNREACH);
	CHECK(sim_now() < 2 * BRAID_SECOND);
}

SIM_TEST(send_to_closed_peer_fails_at_once, 8)
{
	stage_ranks(stage_any_link(), 2);
	sim_run_job(send_to_closed_peer, 60 * BRAID_SECOND);
}

static void inject_to_dead_peer(void)
{
	sim_open();
	stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 1)
		sim_poll_for(UINT32_MAX);
	sim_kill_rank(1);
	SIM_SEND(.peer = 1, .size = 8, .is_inject = true);
	sim_poll_for(4 * BRAID_SECOND);
	CHECK_EQ(sim_me()->orphan_errors, 1);
}

SIM_TEST(lost_inject_is_reported, 6)
{
	stage_ranks(stage_network_link(), 2);
	stage_set_timeout("2");
	sim_ranks[0].tolerates_orphan_errors = true;
	sim_run_job(inject_to_dead_peer, 60 * BRAID_SECOND);
}
