/*
 * A connection is a peer with bindings of its own, in an engine that many connections share. Its
 * `tell` binding hears when it opens and when it ends.
 */
#ifndef BRAID_ENGINE_CONNECTION_H
#define BRAID_ENGINE_CONNECTION_H

#include "engine/engine.h"

/* It takes receives from the start. `name` is the source in its statuses. */
struct braid_peer *braid_engine_add_connection(struct braid_engine *engine,
					       const struct braid_bindings *bound, uint64_t name);
int braid_peer_request_connection(struct braid_peer *peer, struct braid_ip_port *from,
				  const struct braid_ip_port *to, struct iovec data);
int braid_peer_answer_connection(struct braid_peer *peer, const struct braid_client *client,
				 bool refuses, struct iovec data);

/* Closing: finish the work of engine/closing.h, disconnect, poll until it is idle, drop it. */
bool braid_peer_is_idle(struct braid_peer *peer);
/* Afterwards nothing refers to its bindings. */
void braid_peer_drop_connection(struct braid_peer *peer);

#endif
