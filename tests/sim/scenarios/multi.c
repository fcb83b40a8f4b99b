/* FI_MULTI_RECV with messages that do not fit the buffers exactly, as random jobs' do. */
#include "tests/sim/scenarios/stage.h"

#define MESSAGE_COUNT 100
#define LARGEST (50 * SIM_KIB)
#define POSTED_COUNT 2

static size_t count_parts(void)
{
	return sim_self()->counters[SIM_MULTI_RECEIVE_PARTS];
}

static void fill_buffers_from_anyone(void)
{
	struct sim_operation *buffers[POSTED_COUNT] = {0};

	sim_open();
	for (int i = 0; sim_my_rank() && i < MESSAGE_COUNT; i++)
		SIM_SEND(.peer = 0, .size = sim_spread(0, LARGEST), .is_untagged = true,
			 .has_data = true);
	if (sim_my_rank() == 0) {
		sim_set_multi_receive_min(SIM_PICK(0, 64, LARGEST));
		for (int i = 0; count_parts() < (sim_job_size - 1U) * MESSAGE_COUNT;
		     i = (i + 1) % POSTED_COUNT) {
			if (!buffers[i] || buffers[i]->completed_at)
				buffers[i] =
					SIM_RECEIVE(.peer = SIM_ANY_RANK,
						    .size = sim_spread(LARGEST, 4 * LARGEST),
						    .is_untagged = true, .flags = FI_MULTI_RECV);
			sim_poll();
		}
		for (int i = 0; i < POSTED_COUNT; i++)
			if (buffers[i])
				sim_cancel_receive(buffers[i]);
	}
	sim_await_all();
	sim_barrier();
}

SIM_TEST(multi_receives_take_every_message_once, 16)
{
	stage_ranks(stage_any_link(), 4);
	sim_ranks[0].reports_sources = true;
	sim_faults.loss = SIM_PICK(0, 50);
	sim_run_job(fill_buffers_from_anyone, 60 * BRAID_SECOND);
}
