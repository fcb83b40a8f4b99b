/*
 * A connection is a peer with bindings of its own, in an engine that a domain's connections share.
 * Its `tell` binding hears when it opens and when it ends, perhaps more than once.
 */
#ifndef BRAID_OPS_CONNECTION_H
#define BRAID_OPS_CONNECTION_H

#include "ops/engine.h"

/* It takes receives from the start. `name` is the source in its completions. */
struct braid_peer *braid_connection_open(struct braid_engine *engine,
					 const struct braid_bindings *bound, fi_addr_t name);
int braid_connection_answer(struct braid_peer *peer, const struct braid_client *client,
			    bool refuses, struct iovec data);

/* Closing: finish the work of ops/closing.h, hang up, poll until it is idle, close. */
bool braid_connection_is_idle(const struct braid_peer *peer);
/* Afterwards nothing refers to its bindings. */
void braid_connection_close(struct braid_peer *peer);

#endif
