/*
 * Blocking calls and wait objects. While an application sleeps, the progress thread watches the
 * links.
 */
#ifndef BRAID_FABRIC_WAIT_H
#define BRAID_FABRIC_WAIT_H

#include "fabric/objects.h"

/* For a timeout in milliseconds. A negative one is the caller's wish to wait for ever. */
uint64_t braid_deadline_ns(int timeout_ms);

/*
 * Polls briefly and then sleeps, until `is_over`, which runs under the lock. False at the deadline.
 */
bool braid_domain_wait(struct braid_domain *domain, struct braid_waiter *waiter,
		       bool (*is_over)(void *argument), void *argument, uint64_t deadline_ns);

bool braid_wait_object_is_served(enum fi_wait_obj object);
/* FI_GETWAIT and FI_GETWAITOBJ. Call it with the waiter's lock. */
int braid_wait_control(struct braid_waiter *waiter, enum fi_wait_obj object, int command,
		       void *argument);
/* The same, for a queue or a counter of the domain. It takes the lock. */
int braid_domain_wait_control(struct braid_domain *domain, struct braid_waiter *waiter,
			      enum fi_wait_obj object, int command, void *argument);
int braid_try_wait(struct fid_fabric *fabric, struct fid **objects, int count);

#endif
