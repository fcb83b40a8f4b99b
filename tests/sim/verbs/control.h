/* Faults that a test inflicts on the verbs model at a moment of its choosing. */
#ifndef BRAID_SIM_VERBS_CONTROL_H
#define BRAID_SIM_VERBS_CONTROL_H

#include "tests/sim/model/network.h"

/* Takes the cable out or puts it back, with the events that go with it. */
void sim_verbs_set_port(struct sim_device *device, bool up);
/* Puts one of the process's connected RC queue pairs into error. False if it has none. */
bool sim_verbs_break_connection(const struct sim_process *process);

#endif
