/* Wait objects and timeouts. */
#ifndef BRAID_FABRIC_WAIT_H
#define BRAID_FABRIC_WAIT_H

#include "fabric/objects.h"

/* For a timeout in milliseconds. A negative one is the caller's wish to wait for ever. */
uint64_t braid_deadline_ns(int timeout_ms);

bool braid_wait_object_is_served(enum fi_wait_obj object);
/* FI_GETWAIT and FI_GETWAITOBJ. Call it with the waiter's lock. */
int braid_wait_control(struct braid_waiter *waiter, enum fi_wait_obj object, int command,
		       void *argument);
/* The same, for a queue or a counter. It takes the lock. */
int braid_seat_wait_control(struct braid_seat *seat, struct braid_waiter *waiter,
			    enum fi_wait_obj object, int command, void *argument);
/* braid_domain_release for a queue or a counter, whose waiter may be counted at its worker. */
int braid_domain_release_waiter(struct braid_domain *domain, const unsigned *users,
				struct braid_seat *seat, struct braid_waiter *waiter);
int braid_try_wait(struct fid_fabric *fabric, struct fid **objects, int count);

#endif
