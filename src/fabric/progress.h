/* Who polls a domain's endpoints: the application, the progress thread, or a close. */
#ifndef BRAID_FABRIC_PROGRESS_H
#define BRAID_FABRIC_PROGRESS_H

#include "fabric/objects.h"

/* Any poll serves every endpoint, since a runtime may wait on one while a peer needs another. */
BRAID_INLINE unsigned braid_domain_poll(struct braid_domain *domain)
{
	unsigned count = atomic_load_explicit(&domain->poll_count, memory_order_relaxed),
		 events = 0;

	atomic_store_explicit(&domain->poll_count, count + 1, memory_order_relaxed);
	domain->site.attention.has_deferred_frames = false;
	braid_list_each (struct braid_endpoint, endpoint, &domain->endpoints, link)
		events += braid_engine_poll(&endpoint->engine);
	return events;
}

/* Polls for the application. True if that keeps finding nothing, and should now rest. */
BRAID_INLINE bool braid_domain_poll_for_caller(struct braid_domain *domain)
{
	bool is_idle = !braid_domain_poll(domain);

	if (likely(is_idle &&
		   ++domain->idle_polls <= atomic_load_explicit(&domain->idle_polls_per_yield,
								memory_order_relaxed)))
		return false;
	domain->idle_polls = 0;
	return is_idle;
}

/* Call it without the lock. */
void braid_domain_rest(struct braid_domain *domain);
braid_tick_fn braid_progress_thread_tick;
/* Polls until no access is using the MR. Call it with the lock for control. */
void braid_domain_drain_mr(struct braid_domain *domain, const struct braid_mr *mr);
/* Delivers what a connection has completed, and cancels the rest. Call it with the lock for
 * control. */
void braid_domain_disconnect(struct braid_domain *domain, struct braid_peer *peer);
/* Delivers what the endpoint accepted and takes leave of its peers. Call it without the lock. */
void braid_endpoint_drain(struct braid_endpoint *endpoint);

#endif
