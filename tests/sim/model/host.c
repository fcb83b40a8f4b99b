/* base/host.h on the virtual clock. A ticker is an event, so it runs between a process's calls. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/core/process.h"
#include "tests/sim/model/cluster.h"

#define WRAP_DISTANCE 100
#define YIELD_NS 300
#define LONGEST_WAKE_UP_NS (60 * BRAID_US)

struct braid_ticker {
	struct sim_event event;
	struct sim_process *process;
	braid_tick_fn *tick;
	void *argument;
};

uint64_t braid_host_now_ns(void)
{
	return sim_now() + sim_self()->host->clock_offset_ns;
}

/*
 * A process's first number becomes its endpoint's id, whose low half is its first sequence number.
 * Later ones stay uniform: RC tells a stale packet from a new one only by an unlikely PSN.
 */
int braid_host_random(uint64_t *value)
{
	*value = sim_random();
	if (!sim_self()->random_draws++ && sim_one_in(2))
		*value = (*value | UINT32_MAX) - sim_below(WRAP_DISTANCE);
	return 0;
}

uint64_t braid_host_node_hash(void)
{
	return sim_mix(sim_self()->host->index + 1);
}

void braid_host_name(char *name, size_t size)
{
	snprintf(name, size, "%s", sim_self()->host->name);
}

void braid_host_yield(void)
{
	if (sim_in_coroutine())
		sim_sleep(YIELD_NS);
}

void braid_host_nap(uint64_t duration_ns)
{
	sim_sleep(duration_ns + sim_below(LONGEST_WAKE_UP_NS));
}

bool braid_host_can_fence_threads(void)
{
	return sim_self()->host->can_fence_threads;
}

void braid_host_fence_threads(void)
{
	SIM_REQUIRE(braid_host_can_fence_threads(), "fenced threads on a host that cannot");
}

void braid_host_await_change(atomic_uint *word, unsigned seen, uint64_t limit_ns)
{
	for (uint64_t start_ns = sim_now(); *word == seen && sim_now() - start_ns < limit_ns;)
		sim_sleep(LONGEST_WAKE_UP_NS);
}

void braid_host_announce_change(atomic_uint *word)
{
	(void)word;
}

static void run_tick(struct sim_event *event)
{
	struct braid_ticker *ticker = SIM_CONTAINER(event, struct braid_ticker, event);
	struct sim_process *process = ticker->process;

	if (process->killed)
		return;
	if (sim_now() < process->stopped_until_ns) {
		/* Either thread may be the first to run afterwards. */
		sim_schedule(event, process->stopped_until_ns + sim_below(2));
		return;
	}
	sim_act_as(process);
	struct braid_nap nap = {0};
	ticker->tick(ticker->argument, &nap);
	sim_act_as(NULL);
	sim_schedule(event, sim_now() + nap.duration_ns + 1 + sim_below(LONGEST_WAKE_UP_NS));
}

struct braid_ticker *braid_host_start_ticker(braid_tick_fn *tick, void *argument)
{
	struct braid_ticker *ticker = sim_allocate(sizeof(*ticker));

	*ticker = (struct braid_ticker){{.fire = run_tick}, sim_self(), tick, argument};
	ticker->process->held[SIM_TICKER]++;
	sim_schedule(&ticker->event, sim_now() + sim_below(LONGEST_WAKE_UP_NS));
	return ticker;
}

void braid_host_rouse_ticker(struct braid_ticker *ticker)
{
	sim_cancel(&ticker->event);
	sim_schedule(&ticker->event, sim_now() + 1 + sim_below(LONGEST_WAKE_UP_NS));
}

void braid_host_stop_ticker(struct braid_ticker *ticker)
{
	ticker->process->held[SIM_TICKER]--;
	sim_cancel(&ticker->event);
	free(ticker);
}
