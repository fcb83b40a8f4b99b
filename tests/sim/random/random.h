/* The parts of a job that its seed chooses: machines, faults and traffic. */
#ifndef BRAID_SIM_RANDOM_H
#define BRAID_SIM_RANDOM_H

#include "tests/sim/driver/operation.h"

/* Hosts, launcher, ranks and settings, such that every two ranks have a working path. */
void sim_choose_cluster(void);
/* For hosts that exist: puts some buffers on a GPU, which each NIC may or may not reach. */
void sim_choose_gpus(void);

/* Starts the network's faults. Returns the time by which all faults have ended. */
uint64_t sim_choose_faults(void);
/* Adds refusals by the devices, which would make opening an endpoint fail. */
void sim_start_refusals(void);
/* Ends faults early. Returns the time at which the last pause or cut is over. */
uint64_t sim_end_faults(void);

struct sim_transfer {
	int sender, receiver;
	struct sim_request send, receive;
	bool is_merged;	      /* into the multi-receive of an earlier transfer */
	size_t receive_order; /* the transfer whose receive is posted at this position */
};

/* Whatever the timing, a round's receives match all of its messages and no others. */
struct sim_round {
	size_t count;
	struct sim_transfer *transfers;
	bool needs_barrier; /* its wildcards could take the messages of a later round */
	bool is_lockstep;   /* each operation is awaited before the next starts */
};

/* What the ranks of a random job do. */
struct sim_plan {
	size_t budget; /* bytes in a round, roughly */
	size_t most_rounds, most_transfers;
	/*
	 * If one is to depart (or else -1), no receive is from any source, and errors are expected.
	 */
	int departing_rank;
	uint64_t steps_until_departure;
	unsigned accesses_per_mille; /* after each send or receive */
	unsigned awaited_bursts;     /* of accesses, after each round */
	bool stripes_accesses;	     /* some are long enough for several rails */
	bool closes_together;
	/*
	 * Ranks compute only briefly, and most rounds end in a wait so that connections have time
	 * to open.
	 */
	bool is_brisk;
	void (*once_all_are_open)(void);
	void (*before_closing)(void); /* in each rank, once all have finished; may be NULL */
	struct sim_queue rounds;
};

extern struct sim_plan sim_plan;

void sim_choose_rounds(void);
/* The body of each rank. */
void sim_play(void);
size_t sim_choose_size(size_t largest);
/* How a rank registers memory, waits and counts. */
void sim_choose_habits(struct sim_rank *rank);

/*
 * For the calling rank: opens the regions that peers access, and starts some accesses of its own.
 */
void sim_open_random_regions(void);
void sim_start_random_accesses(void);

#endif
