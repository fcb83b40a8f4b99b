/* A worker's state. It is here only so that the fast calls of core/core.h can be inline. */
#ifndef BRAID_CORE_WORKER_H
#define BRAID_CORE_WORKER_H

#include "base/attention.h"
#include "base/identity.h"
#include "base/lock.h"

struct BRAID_PRIVATE braid_worker {
	struct braid_lock lock;
	struct braid_attention attention;
	struct braid_list endpoints;
	unsigned idle_polls; /* in a row, with nothing sent in between */
	atomic_uint polls_per_rest;
	/* Read with no lock: whether the application polls, and whether it sleeps on us. */
	atomic_uint poll_count, armed_count;
	struct braid_endpoint *only; /* if it has exactly one */
	/* In a crowd, a poll serves the hot endpoints and only some of the cold ones. */
	struct braid_list hot, cold;
	/* It was merged into that one, and holds it. It changes under both locks. */
	struct braid_worker *successor;
	struct braid_context *context;
	bool was_called; /* since the progress thread last stood in */
	bool is_dozing;	 /* that thread is, and the next call must rouse it */
	bool wants_call; /* the next call is to put the name of its MPI function here */
	char call[BRAID_CALL_SIZE];

	/* The context's mutex guards the rest. */
	unsigned users;
	unsigned endpoint_count; /* it changes under the worker's lock too */
	struct braid_list link, active_link;
	unsigned poll_count_at_look, poll_count_at_rest, poll_count_at_watch;
	uint64_t nap_ns;
	/*
	 * On the host's clock: until when the progress thread leaves it to the application, wakes
	 * at its arrivals, and looks at it often.
	 */
	uint64_t trusted_until_ns, alert_until_ns, prompt_until_ns;
	uint64_t busy_at_ns; /* when it last found a call or some work */
};

#endif
