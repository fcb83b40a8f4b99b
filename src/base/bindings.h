/* What ties an endpoint, or a connection, to the front end that owns it. */
#ifndef BRAID_BASE_BINDINGS_H
#define BRAID_BASE_BINDINGS_H

#include "base/address.h"
#include "base/map.h"
#include "base/request.h"
#include "base/wait.h"

struct braid_peer;
struct braid_matcher;

/* An access by a peer that has done with our memory. */
struct braid_served {
	enum braid_opcode opcode;
	bool has_data;
	size_t length;
	uint64_t data, source;
	void *counters[BRAID_IOV_LIMIT]; /* of each MR that it wrote, or NULL */
};

/* What has become of a connection. */
struct braid_cm_event {
	bool is_open; /* or else it has ended, or never came about */
	int error;    /* positive; 0 for an orderly end */
	const char *text;
	struct iovec data; /* from the other application */
};

/* The functions run under the rules of a request's hook. Each may be NULL. */
struct braid_bindings {
	/* The core keeps these: peers by name, and their siblings by braid_sibling_key. */
	struct braid_peer **named;
	size_t name_capacity;
	struct braid_map named_siblings;

	struct braid_matcher *matcher;
	const char *route;	/* the front end, in words; may be NULL */
	unsigned rights;	/* that peers have through this endpoint */
	bool sees_all_accesses; /* so that peers get no RDMA keys */

	/* Sends that had finished were lost with their peer, and no request has told of it. */
	void (*lost)(const struct braid_bindings *bound, const char *text);
	/* False if memory is short. */
	bool (*served)(const struct braid_bindings *bound, const struct braid_served *access);
	/* The application's backlog of accesses with data. A long one slows their senders. */
	size_t (*count_unread)(const struct braid_bindings *bound);
	/*
	 * The name of a peer that is first heard, with the address that goes by it, or
	 * BRAID_NO_NAME. `peer->job` is 0 unless it is ours.
	 */
	uint64_t (*find_name)(const struct braid_bindings *bound, const struct braid_contact *peer,
			      struct braid_address *address);
	/* Of a connection: it has opened or ended. The end may be told more than once. */
	void (*tell)(const struct braid_bindings *bound, const struct braid_cm_event *event);
	/* For braid-info: fills in what a tagged wait means to MPI. */
	void (*explain)(struct braid_wait *wait);
	/* For the same, without PMIx: gives each address that the application knows to `take`. */
	void (*list_addresses)(const struct braid_bindings *bound,
			       void (*take)(void *argument, const struct braid_address *address),
			       void *argument);
};

static inline uint64_t braid_sibling_key(uint64_t name, unsigned sibling)
{
	return name * BRAID_SIBLINGS_MAX + sibling;
}

#endif
