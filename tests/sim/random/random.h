/* The parts of a job that its seed chooses: machines, faults and traffic. */
#ifndef BRAID_SIM_RANDOM_H
#define BRAID_SIM_RANDOM_H

#include "tests/sim/driver/operation.h"

/* Hosts, launcher, ranks and settings, such that every two ranks have a working path. */
void sim_choose_cluster(void);

/* Starts the network's faults. Returns the time by which all faults have ended. */
uint64_t sim_choose_faults(void);
/* Adds refusals by the devices, which would make opening an endpoint fail. */
void sim_start_refusals(void);
/* Ends faults early. Returns the time at which the last pause or cut is over. */
uint64_t sim_end_faults(void);

struct sim_transfer {
	int sender, receiver;
	struct sim_request send, receive;
	size_t receive_order; /* the transfer whose receive is posted at this position */
};

/* Whatever the timing, a round's receives match all of its messages and no others. */
struct sim_round {
	size_t count;
	struct sim_transfer *transfers;
	bool needs_barrier; /* its wildcards could take the messages of a later round */
	bool is_lockstep;   /* each operation is awaited before the next starts */
};

/* If one rank is to depart (or else -1), no receive is from any source, and its peers expect
 * errors. */
void sim_choose_rounds(struct sim_queue *rounds, int departing_rank);

#endif
