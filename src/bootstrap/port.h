/*
 * Naming a peer by host and port. A query at that UDP port is answered with the endpoint's record,
 * and nothing else travels there. Neither side keeps any state here.
 */
#ifndef BRAID_BOOTSTRAP_PORT_H
#define BRAID_BOOTSTRAP_PORT_H

#include "bootstrap/exchange.h"
#include "network/local.h"

struct braid_port_upcalls {
	/* Gets an answer to the query at the port with this key. False if none is awaited. */
	bool (*answered)(void *owner, uint64_t key, const struct braid_bootstrap_arrival *answer);
	/* A query has come from a process that has this other version. */
	void (*met_other_version)(void *owner, unsigned version);
};

enum braid_port_socket {
	BRAID_PORT_OWN,
	BRAID_PORT_QUERY_V4,
	BRAID_PORT_QUERY_V6,
	BRAID_PORT_SOCKETS
};

struct BRAID_PRIVATE braid_port {
	int sockets[BRAID_PORT_SOCKETS]; /* -1 until needed */
	const struct braid_local *local;
	struct braid_secret secret;
	const struct braid_port_upcalls *upcalls;
	void *owner;
	uint64_t dropped;
};

uint64_t braid_port_key(const struct braid_ip_port *address);

void braid_port_init(struct braid_port *port, const struct braid_local *local,
		     struct braid_secret secret, const struct braid_port_upcalls *upcalls,
		     void *owner);
/* Fills in whatever `address` leaves open. */
int braid_port_listen(struct braid_port *port, struct braid_ip_port *address);
/* A query that cannot be sent is lost like any other. Draws the nonce if that is 0. */
void braid_port_query(struct braid_port *port, const struct braid_ip_port *to, uint64_t *nonce);
/* Returns the number of events. */
unsigned braid_port_poll(struct braid_port *port);
void braid_port_close(struct braid_port *port);

static inline bool braid_port_is_open(const struct braid_port *port)
{
	return port->sockets[BRAID_PORT_OWN] >= 0;
}

static inline uint64_t braid_port_dropped(const struct braid_port *port)
{
	return port->dropped;
}

#endif
