/* Who polls a domain's endpoints: the application, the thread that stands in for it, or a close. */
#ifndef BRAID_FABRIC_PROGRESS_H
#define BRAID_FABRIC_PROGRESS_H

#include "fabric/objects.h"

/* Any poll serves every endpoint, since a runtime may wait on one while a peer needs another. */
BRAID_INLINE unsigned braid_domain_poll(struct braid_domain *domain)
{
	unsigned count = atomic_load_explicit(&domain->poll_count, memory_order_relaxed),
		 events = 0;

	atomic_store_explicit(&domain->poll_count, count + 1, memory_order_relaxed);
	braid_list_each (struct braid_endpoint, endpoint, &domain->endpoints, link)
		events += braid_engine_poll(&endpoint->engine);
	return events;
}

/* For an application that keeps finding nothing. Call it without the lock. */
void braid_domain_yield(struct braid_domain *domain);
uint64_t braid_stand_in(void *domain);
/* Delivers what the endpoint accepted and takes leave of its peers. Call it without the lock. */
void braid_endpoint_drain(struct braid_endpoint *endpoint);

#endif
