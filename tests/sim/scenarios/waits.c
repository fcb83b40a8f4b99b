/* Blocking waits sleep, and end as soon as there is a reason. */
#include "tests/sim/scenarios/stage.h"

#define SILENCE_NS (300 * BRAID_MS)
#define MESSAGE_COUNT 5
/* A tenth of the progress thread's longest nap. */
#define PROMPT_NS BRAID_MS

static uint64_t sent_ns;

static void send_after_silences(void)
{
	for (int i = 0; i < MESSAGE_COUNT; i++) {
		sim_poll_for(SILENCE_NS + sim_below(10 * BRAID_MS));
		sent_ns = sim_now();
		sim_await(SIM_SEND(.peer = 1, .size = 8, .flags = FI_DELIVERY_COMPLETE));
	}
}

static void sleep_until_each_message(void)
{
	sim_open();
	stage_warm_up();
	if (sim_my_rank() == 0) {
		send_after_silences();
		return;
	}
	for (int i = 0; i < MESSAGE_COUNT; i++) {
		const struct sim_operation *receive = SIM_RECEIVE(.peer = 0, .size = 8);
		uint64_t sleeps = sim_self()->counters[SIM_SLEEPS];

		if (sim_me()->counter_count)
			CHECK(!fi_cntr_wait(sim_me()->counters[SIM_TALLY_RECEIVE],
					    sim_me()->due[SIM_TALLY_RECEIVE].successes + 1, -1));
		sim_await(receive);
		CHECK(sim_now() - sent_ns < PROMPT_NS);
		sleeps = sim_self()->counters[SIM_SLEEPS] - sleeps;
		CHECK(sleeps >= 1 && sleeps <= 3);
	}
}

SIM_TEST(sleeper_wakes_promptly_on_every_link, 30)
{
	stage_ranks(stage_any_link(), 2);
	sim_ranks[1].waiting = SIM_PICK(SIM_POLLS, SIM_BLOCKS, SIM_WATCHES_DESCRIPTOR);
	if (sim_ranks[1].waiting == SIM_POLLS)
		sim_ranks[1].counter_count = SIM_TALLY_COUNT;
	sim_run_job(sleep_until_each_message, 60 * BRAID_SECOND);
}

static void wait_in_vain(void)
{
	struct fi_cq_tagged_entry entry;

	sim_open();
	CHECK_EQ(fi_cq_sread(sim_me()->cq, &entry, 1, NULL, 200), -FI_EAGAIN);
	CHECK(sim_now() >= 200 * BRAID_MS && sim_now() < 200 * BRAID_MS + PROMPT_NS);
	CHECK_EQ(fi_cntr_wait(sim_me()->counters[SIM_TALLY_SEND], 1, 100), -FI_ETIMEDOUT);
	CHECK(sim_now() >= 300 * BRAID_MS && sim_now() < 300 * BRAID_MS + PROMPT_NS);
}

SIM_TEST(waits_end_at_their_time_limit, 4)
{
	stage_ranks(stage_any_link(), 1);
	sim_ranks[0].waiting = SIM_BLOCKS;
	sim_ranks[0].counter_count = SIM_TALLY_COUNT;
	sim_run_job(wait_in_vain, BRAID_SECOND);
}
