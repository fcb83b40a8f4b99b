/* Connected endpoints: a server node that listens on loopback, and its clients. */
#ifndef BRAID_TESTS_PROVIDER_CONNECTION_H
#define BRAID_TESTS_PROVIDER_CONNECTION_H

#include "tests/provider/support/operation.h"

#define CM_DATA_MAX 256

struct cm_event {
	struct fid *object;
	struct fi_info *info;
	size_t size;
	char data[CM_DATA_MAX];
};

extern struct fid_pep *listener;
/* Where the next client connects. */
extern struct name listener_name;

/* Makes `receiver` the server, with no endpoint yet. */
void listen_at(const char *host);
/* A new node, which has asked to connect. */
struct node *client_start(const void *data, size_t size);
/* Binds the node's queues and enables it. `shared` may be NULL. */
void bind_connected(struct node *node, struct fid_ep *ep, struct fid_ep *shared);
/* The server's endpoint for a request, which has yet to accept. */
struct fid_ep *endpoint_for(struct cm_event request, struct fid_ep *shared);
/* Connects a new client, and returns the server's end. */
struct fid_ep *connect_client(struct fid_ep *shared);
/* Connects `sender` to `receiver`, and closes the listener. */
void open_connected_pair(void);

/* Neither polls a completion queue. */
struct cm_event await_event(struct node *node, uint32_t type);
struct cm_event await_error(struct node *node, int error);

#endif
