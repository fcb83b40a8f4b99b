#include "fabric/progress.h"

#include "base/host.h"
#include "fabric/fork.h"
#include "ops/closing.h"
#include "ops/connection.h"
#include "pmix/client.h"

#define IDLE_POLLS_PER_YIELD 512
/* Runtimes also poll once or twice between operations, which is not waiting. */
#define IDLE_POLLS_PER_CROWDED_YIELD 8
/* The same, while the runtime is yielding this thread's processor itself. */
#define IDLE_POLLS_PER_LOOK 64
/* A yield that takes this long has let another thread run, unless all system calls are slow. */
#define CROWDED_YIELD_NS (4 * BRAID_US)

#define NAP_MIN_NS (100 * BRAID_US)
#define NAP_MAX_NS (10 * BRAID_MS)
/* Bounds the time for which a returning application can find the lock taken. */
#define POLLS_PER_TURN 16
/* After the progress thread has had work, arrivals wake it for so long, since more may follow. */
#define ALERT_NS (20 * BRAID_MS)
/* For so long after a hub has asked for it, the progress thread takes shorter naps. */
#define PROMPT_NS BRAID_SECOND
#define PROMPT_NAP_NS BRAID_MS
#define REVIEW_INTERVAL_NS (10 * BRAID_MS)

/* Returns the idle polls until the next rest. */
static unsigned yield_if_useful(bool was_crowded)
{
	/* The runtime yields too, and each more yield would cost the caller a turn. */
	if (was_crowded && braid_host_was_displaced())
		return IDLE_POLLS_PER_LOOK;

	uint64_t start_ns = braid_host_now_ns();
	braid_host_yield();
	return braid_host_now_ns() - start_ns >= CROWDED_YIELD_NS && braid_host_was_displaced()
		       ? IDLE_POLLS_PER_CROWDED_YIELD
		       : IDLE_POLLS_PER_YIELD;
}

/* Open MPI's blocking send spins on us and never yields, even with more ranks than cores. */
void braid_domain_rest(struct braid_domain *domain)
{
	unsigned polls = atomic_load_explicit(&domain->idle_polls_per_yield, memory_order_relaxed);

	/* A runtime that polls has finished publishing, even if it has inserted no address. */
	braid_pmix_commit();
	atomic_store_explicit(&domain->idle_polls_per_yield,
			      yield_if_useful(polls < IDLE_POLLS_PER_YIELD), memory_order_relaxed);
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

static bool arm_links(struct braid_domain *domain, struct braid_nap *nap)
{
	bool is_quiet = true;

	braid_list_each (struct braid_endpoint, endpoint, &domain->endpoints, link)
		is_quiet &= braid_hub_arm(&endpoint->engine.hub, nap);
	return is_quiet;
}

static bool review_promptness(struct braid_domain *domain, uint64_t now_ns)
{
	struct braid_attention *attention = &domain->site.attention;

	if (atomic_exchange_explicit(&attention->was_asked, false, memory_order_relaxed))
		domain->prompt_until_ns = now_ns + PROMPT_NS;

	bool is_prompt = now_ns < domain->prompt_until_ns;
	atomic_store_explicit(&attention->is_prompt, is_prompt, memory_order_relaxed);
	return is_prompt;
}

/*
 * Arrivals wake the progress thread only if someone may be waiting for it: a sleeper here, or a
 * peer that accesses an MR, wants receipts or is closing. A mere message to a process that is
 * computing is not worth interrupting it for.
 */
void braid_progress_thread_tick(void *argument, struct braid_nap *nap)
{
	struct braid_domain *domain = argument;
	unsigned count = atomic_load_explicit(&domain->poll_count, memory_order_relaxed);
	bool is_awaited = atomic_load(&domain->armed_count);
	bool was_polled = count != domain->poll_count_at_last_look;
	uint64_t now_ns = braid_host_now_ns();
	bool is_prompt = review_promptness(domain, now_ns);

	if (was_polled) {
		domain->poll_count_at_last_look = count;
		domain->nap_ns = 0;
	}
	if ((was_polled && !is_awaited) || !braid_lock_try_for_control(&domain->lock)) {
		nap->duration_ns = is_awaited ? NAP_MIN_NS : is_prompt ? PROMPT_NAP_NS : NAP_MAX_NS;
		return;
	}

	bool was_busy = take_turn(domain);
	if (was_busy)
		domain->alert_until_ns = now_ns + ALERT_NS;
	nap->duration_ns = domain->nap_ns = next_nap(domain->nap_ns, was_busy);
	if ((atomic_load(&domain->armed_count) || domain->mrs.count || domain->connecting_count ||
	     is_prompt || (!was_busy && now_ns < domain->alert_until_ns)) &&
	    !arm_links(domain, nap))
		nap->duration_ns = domain->nap_ns = 0;
	/* The application may come back at any time, defer a receipt, and leave again. */
	if (is_prompt)
		nap->duration_ns = braid_min(nap->duration_ns, PROMPT_NAP_NS);
	domain->poll_count_at_last_look =
		atomic_load_explicit(&domain->poll_count, memory_order_relaxed);
	braid_unlock_control(&domain->lock);
}

/* Lets other threads use the domain meanwhile. */
static void nap_then_poll(struct braid_domain *domain, uint64_t *nap_ns)
{
	if (*nap_ns) {
		braid_unlock_control(&domain->lock);
		braid_host_nap(*nap_ns);
		braid_lock_for_control(&domain->lock);
	}
	*nap_ns = take_turn(domain) ? 0 : next_nap(*nap_ns, false);
}

/* Ends: an access needs only its initiator's provider, or else that channel fails. */
void braid_domain_drain_mr(struct braid_domain *domain, const struct braid_mr *mr)
{
	for (uint64_t nap_ns = 0; mr->users;)
		nap_then_poll(domain, &nap_ns);
}

/* Ends: each peer takes what it is owed, closes, dies or falls silent. */
static void await_work(struct braid_domain *domain, struct braid_engine *engine,
		       struct braid_peer *only_peer)
{
	struct braid_closing closing = {engine, only_peer,
					.is_in_this_process = braid_fork_has_endpoint};
	uint64_t nap_ns = 0, review_at_ns = 0;

	take_turn(domain);
	while (braid_closing_has_work(&closing)) {
		if (braid_hub_now_ns(&engine->hub) >= review_at_ns) {
			review_at_ns = braid_hub_now_ns(&engine->hub) + REVIEW_INTERVAL_NS;
			braid_list_each (struct braid_endpoint, endpoint, &domain->endpoints, link)
				braid_engine_watch_peers(&endpoint->engine);
			braid_closing_review(&closing);
		}
		nap_then_poll(domain, &nap_ns);
	}
}

void braid_domain_disconnect(struct braid_domain *domain, struct braid_peer *peer)
{
	await_work(domain, braid_engine_of(peer), peer);
	braid_channel_disconnect(&peer->channel);
	/* Ends: what RDMA still holds fails when its retired queue pair is destroyed. */
	for (uint64_t nap_ns = 0; !braid_connection_is_idle(peer);)
		nap_then_poll(domain, &nap_ns);
}

void braid_endpoint_drain(struct braid_endpoint *endpoint)
{
	struct braid_domain *domain = endpoint->domain;
	struct braid_engine *engine = &endpoint->engine;

	braid_lock_for_control(&domain->lock);
	braid_engine_start_closing(engine);
	await_work(domain, engine, NULL);
	braid_hub_leave(&engine->hub);
	for (uint64_t nap_ns = 0; !braid_hub_has_left(&engine->hub);)
		nap_then_poll(domain, &nap_ns);
	braid_fork_unlist(&endpoint->link);
	braid_list_remove(&endpoint->av_link);
	braid_engine_close(engine);
	braid_unlock_control(&domain->lock);
}
