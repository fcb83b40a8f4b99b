/*
 * Connections, for a front end that needs them. Each is a peer with bindings of its own, in an
 * endpoint of the kind BRAID_CONNECTIONS. A server belongs to no context.
 */
#ifndef BRAID_CORE_CONNECTION_H
#define BRAID_CORE_CONNECTION_H

#include "core/core.h"

#pragma GCC visibility push(default)

struct braid_server;
struct braid_client;

/* ---- With the worker's lock. `data` has at most BRAID_CM_DATA_MAX bytes. ---- */

/*
 * It takes receives from the start. `name` is the source in its statuses. NULL if memory is short.
 */
struct braid_peer *braid_connection_open(struct braid_endpoint *endpoint,
					 const struct braid_bindings *bound, uint64_t name);
/* Fills in whatever `from` leaves open. */
int braid_connection_request(struct braid_peer *peer, struct braid_ip_port *from,
			     const struct braid_ip_port *to, struct iovec data);
int braid_connection_answer(struct braid_peer *peer, const struct braid_client *client,
			    bool refuses, struct iovec data);
/* After a shutdown. Nothing refers to its bindings any more. */
void braid_connection_close(struct braid_peer *peer);

/* ---- No lock. ---- */

/* Delivers the sends that have finished, and cancels the rest. */
void braid_connection_shut_down(struct braid_endpoint *endpoint, struct braid_peer *peer);

struct braid_server_config {
	const struct braid_settings *settings;
	struct braid_secret secret;
	/* Each request has a handle: zeroed memory of this size, which lasts as long. */
	size_t handle_size;
	/* Runs on the server's thread. After false, the client's next try is offered anew. */
	bool (*offer)(void *owner, void *handle, const struct braid_ip_port *client,
		      struct iovec data);
	void *owner;
};

/* NULL if memory is short. */
struct braid_server *braid_server_open(const struct braid_server_config *config);
/* Takes the port, and fills in whatever `address` leaves open. */
int braid_server_bind(struct braid_server *server, struct braid_ip_port *address);
/* After braid_server_bind. Harmless if it listens already. */
int braid_server_listen(struct braid_server *server);
/* The most requests that may await a decision. */
void braid_server_set_backlog(struct braid_server *server, unsigned backlog);
/*
 * Gives the client, for braid_connection_answer and then free(). -EINVAL if it was decided before.
 */
int braid_server_take(struct braid_server *server, void *handle, struct braid_client **client,
		      struct braid_ip_port *address);
void braid_server_refuse(struct braid_server *server, void *handle, struct iovec data);
/* Refuses whatever is open. No offer runs afterwards. In a child of fork it only gives false. */
bool braid_server_close(struct braid_server *server);

#pragma GCC visibility pop

#endif
