/* The ways in which one rail of a host stops working for a while. */
#ifndef BRAID_SIM_OUTAGE_H
#define BRAID_SIM_OUTAGE_H

#include "tests/sim/model/cluster.h"

#define SIM_FOR_GOOD UINT64_MAX

enum sim_outage_kind {
	SIM_UNPLUGGED,
	SIM_READDRESSED, /* a RoCE port's GIDs go, and return in other slots; others are unplugged
			  */
	SIM_MUTE,
	SIM_DEAF,
	SIM_DEAF_AND_MUTE,
	SIM_PAUSED,
	SIM_OUTAGE_KINDS
};

/* False if the NIC is out already. */
bool sim_start_outage(struct sim_nic *nic, enum sim_outage_kind kind, uint64_t duration_ns);
/* The outage comes and goes `count` times, with about `period_ns` between changes. */
bool sim_start_flapping(struct sim_nic *nic, enum sim_outage_kind kind, unsigned count,
			uint64_t period_ns);
void sim_end_outage(struct sim_nic *nic);

#endif
