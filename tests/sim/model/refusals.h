/*
 * Makes one place in the provider fail: an allocation, a verbs call or a system call. Places are
 * numbered as they are first reached, so counting up through them leaves none out.
 */
#ifndef BRAID_SIM_REFUSALS_H
#define BRAID_SIM_REFUSALS_H

#include "tests/sim/core/process.h"

struct sim_refusal {
	unsigned calls; /* to refuse; 0 for none */
	unsigned place;
	unsigned spared_calls; /* before those */
};

extern struct sim_refusal sim_refusal;

/* For a model to ask, in the function that the provider called. It sets errno. */
#define SIM_REFUSES() (sim_refusal.calls && sim_refuses_at(__builtin_return_address(0)))
bool sim_refuses_at(const void *place);

/* Evaluates the call again for as long as it fails because of a refusal. */
#define SIM_PERSIST(call) \
	({ \
		uint64_t refused; \
		ssize_t outcome; \
		do \
			refused = sim_self()->counters[SIM_REFUSED_CALLS]; \
		while ((outcome = (call)) < 0 && \
		       refused != sim_self()->counters[SIM_REFUSED_CALLS]); \
		outcome; \
	})

#endif
