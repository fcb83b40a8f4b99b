/* base/errand.h. An errand is an event, and is over when its calls would have returned. */
#include "base/errand.h"

#include <stdlib.h>

#include "tests/sim/model/refusals.h"
#include "tests/sim/model/ticker.h"

struct braid_helpers {
	unsigned errand_count;
};

struct braid_errand {
	struct sim_event event;
	struct sim_process *process;
	struct braid_helpers *helpers;
	void (*run)(void *argument);
	void *argument;
};

struct braid_helpers *braid_helpers_open(void)
{
	return SIM_REFUSES() ? NULL : sim_allocate(sizeof(struct braid_helpers));
}

void braid_helpers_close(struct braid_helpers *helpers)
{
	SIM_REQUIRE(!helpers || !helpers->errand_count, "the helpers closed before an errand");
	free(helpers);
}

static void end(struct sim_event *event)
{
	sim_stir(SIM_CONTAINER(event, struct braid_errand, event)->process);
}

static void begin(struct sim_event *event)
{
	struct braid_errand *errand = SIM_CONTAINER(event, struct braid_errand, event);
	struct sim_process *process = errand->process;
	uint64_t charged_ns = process->charged_ns;

	if (process->killed)
		return;
	if (sim_now() < process->stopped_until_ns) {
		sim_schedule(event, process->stopped_until_ns);
		return;
	}
	sim_act_as(process);
	process->is_on_errand = true;
	process->charged_ns = 0;
	errand->run(errand->argument);
	process->is_on_errand = false;
	sim_act_as(NULL);
	event->fire = end;
	sim_schedule(event, sim_now() + process->charged_ns);
	process->charged_ns = charged_ns;
}

struct braid_errand *braid_errand_start(struct braid_helpers *helpers, void (*run)(void *argument),
					void *argument)
{
	if (!helpers || SIM_REFUSES()) {
		run(argument);
		return NULL;
	}

	struct braid_errand *errand = sim_allocate(sizeof(*errand));
	*errand = (struct braid_errand){{.fire = begin}, sim_self(), helpers, run, argument};
	helpers->errand_count++;
	sim_schedule(&errand->event, sim_now() + sim_wake_up_ns());
	return errand;
}

bool braid_errand_is_over(struct braid_errand **errand)
{
	if (*errand && !(*errand)->event.position) {
		(*errand)->helpers->errand_count--;
		free(*errand);
		*errand = NULL;
	}
	return !*errand;
}

void braid_errand_cancel(struct braid_errand **errand)
{
	if (!*errand)
		return;
	if ((*errand)->event.position && (*errand)->event.fire == end)
		sim_charge((*errand)->event.due_ns - sim_now());
	sim_cancel(&(*errand)->event);
	braid_errand_is_over(errand);
}
