/* What braid spares a process: system calls, turns on a shared CPU, and waits for a peer. */
#include <string.h>

#include "tests/sim/model/ticker.h"
#include "tests/sim/scenarios/stage.h"

#define LONG_EAGER_SIZE (100 * SIM_KIB)
/* More than shared memory holds for one peer. */
#define LONG_EAGER_COUNT 12
#define READS 5000

static uint64_t own_count(enum sim_counter counter)
{
	return sim_self()->counters[counter];
}

/* Unlike sim_poll, it lets no time pass. */
static void read_empty_queue(void)
{
	CHECK_EQ(fi_cq_read(sim_me()->cq, &(struct fi_cq_tagged_entry){0}, 1), -FI_EAGAIN);
}

static void send_then_stop(void)
{
	sim_open();
	stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 0) {
		for (int i = 0; i < LONG_EAGER_COUNT; i++)
			SIM_SEND(.peer = 1, .size = LONG_EAGER_SIZE);
		sim_poll_for(BRAID_MS);
		CHECK_EQ(sim_me()->pending, LONG_EAGER_COUNT);
		sim_await_all();
	} else {
		sim_sleep(2 * BRAID_MS);
		sim_stop(sim_ranks[0].process, 10 * BRAID_SECOND);
		for (int i = 0; i < LONG_EAGER_COUNT; i++)
			SIM_RECEIVE(.peer = 0, .size = LONG_EAGER_SIZE);
		sim_await_all();
		CHECK(sim_now() < BRAID_SECOND);
	}
}

SIM_TEST(long_messages_on_a_node_go_eager_only_while_they_fit, 4)
{
	stage_ranks(STAGE_SHM, 2);
	sim_run_job(send_then_stop, 60 * BRAID_SECOND);
	CHECK(sim_total(SIM_CMA_BYTES) >= LONG_EAGER_SIZE);
	CHECK(sim_total(SIM_CMA_BYTES) <= (LONG_EAGER_COUNT - 3) * LONG_EAGER_SIZE);
}

static bool closes_first;

static void send_to_one_that_closes(void)
{
	sim_open();
	stage_warm_up();
	sim_barrier();
	if (sim_my_rank() == 0) {
		size_t size = SIM_PICK(32 * SIM_KIB + 1, LONG_EAGER_SIZE);

		/* With its own send unanswered, the other is still closing when ours arrives. */
		sim_sleep(closes_first ? 5 * BRAID_MS : 0);

		struct sim_operation *send =
			SIM_SEND(.peer = 1, .size = size, .tolerated_error = FI_EHOSTUNREACH);
		CHECK_EQ(sim_await(send), FI_EHOSTUNREACH);
		CHECK(strstr(send->error_text, "without receiving this message"));
	} else {
		SIM_SEND(.peer = 0, .size = LONG_EAGER_SIZE, .tolerated_error = FI_EHOSTUNREACH);
		sim_poll_for(closes_first ? 0 : BRAID_MS);
	}
	CHECK(sim_close() < BRAID_SECOND);
}

SIM_TEST(closing_receiver_refuses_a_long_eager_message, 12)
{
	stage_ranks(STAGE_SHM, 2);
	closes_first = sim_one_in(2);
	sim_run_job(send_to_one_that_closes, 60 * BRAID_SECOND);
}

static void read_on_after_a_message(void)
{
	sim_open();
	stage_warm_up();
	for (int is_prompt = 0; is_prompt < 2; is_prompt++) {
		sim_barrier();
		if (sim_my_rank() == 0) {
			sim_poll_for(5 * BRAID_MS);
			sim_await(SIM_SEND(.peer = 1, .size = 8));
			continue;
		}
		sim_await(SIM_RECEIVE(.peer = 0, .size = 8));
		if (!is_prompt)
			sim_sleep(10 * BRAID_US);

		uint64_t before = own_count(SIM_SOCKET_READS);
		read_empty_queue();
		CHECK_EQ(own_count(SIM_SOCKET_READS) == before, is_prompt);
	}
}

SIM_TEST(lone_packet_is_not_followed_at_once_by_a_system_call, 1)
{
	stage_ranks(STAGE_UDP, 2);
	sim_run_job(read_on_after_a_message, 10 * BRAID_SECOND);
}

/* As a rank does that shares its core with many others. */
static void poll_now_and_then(void)
{
	sim_open();
	stage_warm_up();

	uint64_t before = own_count(SIM_SOCKET_READS), start_ns = sim_now();
	for (int i = 0; i < READS; i++) {
		read_empty_queue();
		sim_sleep(20 * BRAID_US);
	}
	CHECK(own_count(SIM_SOCKET_READS) > before);
	CHECK(own_count(SIM_SOCKET_READS) - before <= (sim_now() - start_ns) / BRAID_MS * 3 / 2);
	sim_barrier();
}

SIM_TEST(idle_sockets_cost_a_seldom_poller_little, 1)
{
	stage_ranks(STAGE_SHM, 2);
	sim_run_job(poll_now_and_then, 10 * BRAID_SECOND);
}

static uint64_t socket_reads_per_poll(void)
{
	uint64_t before = own_count(SIM_SOCKET_READS);

	for (int i = 0; i < READS; i++)
		read_empty_queue();
	return (own_count(SIM_SOCKET_READS) - before + READS / 2) / READS;
}

static void answer_late(void)
{
	sim_open();
	stage_chat_for(BRAID_SECOND, 8);
	CHECK_EQ(socket_reads_per_poll(), 1);
	sim_barrier();

	uint64_t spare_bytes = stage_rail_bytes(1);
	if (sim_my_rank() == 0)
		sim_stop(sim_ranks[1].process, 15 * BRAID_MS + sim_below(40 * BRAID_MS));
	stage_ping_pong(1, 8);
	sim_poll_for(3 * BRAID_MS);
	CHECK(sim_my_rank() || stage_rail_bytes(1) > spare_bytes);
	CHECK_EQ(socket_reads_per_poll(), 1);
	sim_barrier();
}

SIM_TEST(hellos_to_a_late_peer_add_no_system_call_to_each_poll, 4)
{
	stage_rails(STAGE_UDP, 2, 1000);
	sim_run_job(answer_late, 10 * BRAID_SECOND);
}

static struct sim_operation *greeting;

static void greet_a_seldom_poller(void)
{
	sim_open();
	sim_barrier();
	if (sim_my_rank() == 0) {
		stage_ping_pong(1, 8);
		sim_poll_for(100 * BRAID_MS + sim_below(BRAID_MS));
		sim_await(greeting = SIM_SEND(.peer = 1, .size = 8));
		return;
	}
	stage_ping_pong(1, 8);

	struct sim_operation *receive = SIM_RECEIVE(.peer = 0, .size = 8);
	while (!receive->completed_at) {
		sim_sleep(5 * BRAID_US);
		sim_drain_completions();
	}
	CHECK(receive->completed_ns - greeting->started_ns < 300 * BRAID_US);
}

SIM_TEST(idle_verbs_queue_is_seen_soon_by_a_seldom_poller, 8)
{
	stage_ranks(STAGE_UD, 2);
	sim_run_job(greet_a_seldom_poller, 10 * BRAID_SECOND);
}

#define POLL_NS 30

static uint64_t polls_until_message(void)
{
	struct sim_operation *receive = SIM_RECEIVE(.peer = 0, .size = 8);

	while (!receive->completed_at) {
		sim_sleep(POLL_NS);
		sim_drain_completions();
	}
	return (receive->completed_ns - greeting->started_ns) / POLL_NS;
}

/* Traffic on the node is what makes an unused carrier cold. */
static void greet_one_that_is_busy_elsewhere(void)
{
	sim_open();
	if (sim_my_rank() == 0) {
		stage_warm_up();
		for (int i = 0; i < 2; i++) {
			sim_barrier();
			sim_poll_for(10 * BRAID_US);
			sim_await(greeting = SIM_SEND(.peer = 1, .size = 8));
		}
		return;
	}
	stage_warm_up();
	sim_barrier();

	uint64_t usual_polls = polls_until_message();
	for (int i = 0; i < 100; i++) {
		SIM_SEND(.peer = 1, .size = 8);
		sim_await(SIM_RECEIVE(.peer = 1, .size = 8));
		sim_poll_for(BRAID_MS);
	}
	sim_barrier();
	CHECK(polls_until_message() <= usual_polls + 4);
}

SIM_TEST(first_message_after_a_long_wait_costs_what_any_other_does, 8)
{
	stage_ranks(STAGE_RC, 2);
	sim_run_job(greet_one_that_is_busy_elsewhere, 10 * BRAID_SECOND);
}

static uint64_t count_our_yields(bool shares_cpu, bool runtime_yields)
{
	uint64_t before = own_count(SIM_YIELDS);

	sim_self()->shares_cpu = shares_cpu;
	for (int i = 0; i < READS; i++) {
		read_empty_queue();
		if (runtime_yields)
			braid_host_yield();
	}
	return own_count(SIM_YIELDS) - before - (runtime_yields ? READS : 0);
}

static void wait_in_three_ways(void)
{
	sim_open();
	/* In some virtual machines every system call is as slow as a switch of threads. */
	sim_self()->has_slow_yields = true;
	CHECK(count_our_yields(false, false) < READS / 400);
	CHECK(count_our_yields(true, false) > READS / 12);
	CHECK(count_our_yields(true, true) < 3);
	CHECK(count_our_yields(true, false) > READS / 12);
}

SIM_TEST(waiting_yields_often_only_if_that_lets_another_run, 1)
{
	stage_ranks(STAGE_SHM, 1);
	sim_run_job(wait_in_three_ways, 10 * BRAID_SECOND);
}
