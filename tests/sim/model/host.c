/* base/host.h on the virtual clock. ticker.c has the rest of it. */
#include <stdio.h>

#include "tests/sim/core/process.h"
#include "tests/sim/model/cluster.h"
#include "tests/sim/model/ticker.h"

#define WRAP_DISTANCE 100
#define YIELD_NS 300
#define SLOW_YIELD_NS (10 * BRAID_US)

uint64_t braid_host_now_ns(void)
{
	const struct sim_process *self = sim_self();

	/* A helper thread sees the time that its calls have taken. */
	return sim_now() + self->host->clock_offset_ns +
	       (self->is_on_errand ? self->charged_ns : 0);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the real one writes to it. */
uint64_t braid_host_time_copy_ns(char *memory BRAID_UNUSED, size_t size)
{
	return size / 2 * BRAID_US / sim_self()->host->copy_bytes_per_us;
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
	const struct sim_host *host = sim_self()->host;

	return host->has_first_node_tag ? sim_mix(1) ^ host->index : sim_mix(host->index + 1);
}

void braid_host_name(char *name, size_t size)
{
	snprintf(name, size, "%s", sim_self()->host->name);
}

unsigned braid_host_process_id(void)
{
	return sim_self()->rank + 1;
}

unsigned braid_host_local_rank(void)
{
	return sim_self()->local_rank;
}

uint64_t braid_host_lockable_bytes(void)
{
	const struct sim_host *host = sim_self()->host;

	return host->lockable_bytes ? (uint64_t)host->lockable_bytes : UINT64_MAX;
}

void braid_host_raise_lock_limit(void)
{
	sim_self()->has_raised_lock_limit = true;
}

void braid_host_admit_other_ranks(void)
{
	sim_self()->host->has_yama = false;
}

bool braid_host_is_under_checker(void)
{
	return sim_self()->is_under_checker;
}

bool braid_host_has_unsafe_mr_cache(void)
{
	return false;
}

void braid_host_yield(void)
{
	if (!sim_in_coroutine())
		return;

	struct sim_process *self = sim_self();
	self->counters[SIM_YIELDS]++;
	self->was_displaced |= self->shares_cpu;
	sim_sleep(self->has_slow_yields ? SLOW_YIELD_NS : YIELD_NS);
}

bool braid_host_was_displaced(void)
{
	bool was_displaced = sim_self()->was_displaced;

	sim_self()->was_displaced = false;
	return was_displaced;
}

void braid_host_nap(uint64_t duration_ns)
{
	sim_sleep(duration_ns + sim_wake_up_ns());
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
	if (*word == seen)
		sim_await_waking(limit_ns);
}

void braid_host_announce_change(atomic_uint *word)
{
	(void)word;
	sim_wake(sim_self(), sim_wake_up_ns());
}
