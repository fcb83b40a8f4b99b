#include "fabric/progress.h"

#include "base/host.h"

#define IDLE_POLLS_PER_YIELD 512
/* A yield that takes this long has let another thread run. */
#define CROWDED_YIELD_NS (4 * BRAID_US)

#define NAP_MIN_NS (100 * BRAID_US)
#define NAP_MAX_NS (10 * BRAID_MS)
/* Bounds the time for which a returning application can find the lock taken. */
#define POLLS_PER_TURN 16
/* How long a close waits for peers that take nothing. */
#define CLOSE_PATIENCE_NS (20 * BRAID_SECOND)

/* Open MPI's blocking send spins on us and never yields, even with more ranks than cores. */
void braid_domain_yield(struct braid_domain *domain)
{
	uint64_t start_ns = braid_host_now_ns();

	braid_host_yield();
	atomic_store_explicit(
		&domain->idle_polls_per_yield,
		braid_host_now_ns() - start_ns < CROWDED_YIELD_NS ? IDLE_POLLS_PER_YIELD : 0,
		memory_order_relaxed);
}

/* Returns whether anything happened. */
static bool take_turn(struct braid_domain *domain)
{
	unsigned polls = 0;

	braid_list_each (struct braid_endpoint, endpoint, &domain->endpoints, link)
		braid_hub_expire_clock(&endpoint->engine.hub);
	while (polls < POLLS_PER_TURN && braid_domain_poll(domain))
		polls++;
	return polls;
}

static uint64_t next_nap(uint64_t nap_ns, bool was_busy)
{
	return was_busy ? NAP_MIN_NS : braid_min(braid_max(2 * nap_ns, NAP_MIN_NS), NAP_MAX_NS);
}

uint64_t braid_stand_in(void *argument)
{
	struct braid_domain *domain = argument;
	unsigned count = atomic_load_explicit(&domain->poll_count, memory_order_relaxed);

	if (count != domain->poll_count_at_last_look ||
	    !braid_lock_try_standing_in(&domain->lock)) {
		domain->poll_count_at_last_look = count;
		domain->nap_ns = 0;
		return NAP_MAX_NS;
	}
	domain->nap_ns = next_nap(domain->nap_ns, take_turn(domain));
	domain->poll_count_at_last_look =
		atomic_load_explicit(&domain->poll_count, memory_order_relaxed);
	braid_lock_stand_down(&domain->lock);
	return domain->nap_ns;
}

/* Lets other threads use the domain meanwhile. */
static void nap_then_poll(struct braid_domain *domain, uint64_t *nap_ns)
{
	if (*nap_ns) {
		braid_lock_stand_down(&domain->lock);
		braid_host_nap(*nap_ns);
		braid_lock_for_control(&domain->lock);
	}
	*nap_ns = take_turn(domain) ? 0 : next_nap(*nap_ns, false);
}

void braid_endpoint_drain(struct braid_endpoint *endpoint)
{
	struct braid_domain *domain = endpoint->domain;
	struct braid_engine *engine = &endpoint->engine;
	uint64_t patience_ns = braid_min(domain->settings.timeout_ns, CLOSE_PATIENCE_NS);
	uint64_t least_work = UINT64_MAX, advanced_at_ns = 0, nap_ns = 0, work;

	braid_lock_for_control(&domain->lock);
	braid_engine_start_closing(engine);
	take_turn(domain);
	/* Ends: only a new low in the work that is left renews the patience. */
	while ((work = braid_engine_work_left(engine))) {
		if (work < least_work) {
			least_work = work;
			advanced_at_ns = engine->hub.now_ns;
		} else if (engine->hub.now_ns - advanced_at_ns >= patience_ns) {
			braid_engine_give_up(engine, engine->hub.now_ns - advanced_at_ns);
			break;
		}
		nap_then_poll(domain, &nap_ns);
	}
	braid_hub_leave(&engine->hub);
	for (nap_ns = 0; !braid_hub_has_left(&engine->hub);)
		nap_then_poll(domain, &nap_ns);
	braid_list_remove(&endpoint->link);
	braid_engine_close(engine);
	braid_lock_stand_down(&domain->lock);
}
