/* Random clusters with several rails, and the faults that strike those rails. */
#ifndef BRAID_SIM_RANDOM_RAILS_H
#define BRAID_SIM_RANDOM_RAILS_H

#include "tests/sim/model/network.h"

/* Small hosts and few ranks. Every two hosts are joined by their lifelines. */
void sim_choose_railed_cluster(void);
/* A lifeline must work when its ranks start, and again after each outage. Other NICs need not. */
bool sim_is_lifeline(const struct sim_nic *nic);

/* Kills some rails before any rank starts. */
void sim_choose_dead_rails(void);
/* Arms faults for random instants and for steps of the protocol. */
void sim_start_rail_faults(void);
/* Lets go of what switches still hold, so that a late write has its chance. */
void sim_release_pauses(void);

/* One of the SIM_AT_* counters. */
enum sim_counter sim_step_of(struct sim_packet *packet);

#endif
