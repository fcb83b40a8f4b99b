/* Faults that a test inflicts on the verbs model at a moment of its choosing. */
#ifndef BRAID_SIM_VERBS_CONTROL_H
#define BRAID_SIM_VERBS_CONTROL_H

#include "tests/sim/model/network.h"

enum sim_wire_kind {
	/* Requests. */
	SIM_WIRE_SEND,
	SIM_WIRE_WRITE,
	SIM_WIRE_READ,
	/* Replies. */
	SIM_WIRE_READ_RESPONSE,
	SIM_WIRE_ACK,
	SIM_WIRE_GAP,
	SIM_WIRE_NOT_READY,
	SIM_WIRE_NO_ACCESS,
};

/* What a device takes for things, besides moving bytes. */
struct sim_costs {
	uint64_t doorbell_ns; /* until an idle send queue starts */
	uint64_t command_ns;  /* to its firmware: each step in the life of a queue pair */
	uint64_t registration_ns, registration_ns_per_mib;
};

extern struct sim_costs sim_costs;

/* Any datagram is a send. */
enum sim_wire_kind sim_wire_kind_of(const struct sim_packet *packet);

/* Takes the cable out or puts it back, with the events that go with it. */
void sim_verbs_set_port(struct sim_device *device, bool up);
/*
 * A RoCE port loses its routable GIDs, and gets them back in other slots. Old paths then go
 * nowhere.
 */
void sim_verbs_withdraw_gids(struct sim_device *device);
void sim_verbs_restore_gids(struct sim_device *device);
/* A new subnet manager gives the port another LID, and its partition another slot. */
void sim_verbs_change_lid(struct sim_device *device, uint16_t lid);
void sim_verbs_move_pkey(struct sim_device *device);
/* Whatever is open on it is useless for good. It can be opened anew once its port is set up. */
void sim_verbs_kill_device(struct sim_device *device);
/* These three fail what one working queue pair uses. False if there is none. */
bool sim_verbs_break_cq(const struct sim_device *device, enum ibv_qp_type type);
bool sim_verbs_break_srq(const struct sim_device *device);
bool sim_verbs_fail_ud_send(const struct sim_device *device);
/* Puts all of the device's working queue pairs of a type into error. False if it has none. */
bool sim_verbs_break_all(const struct sim_device *device, enum ibv_qp_type type);
/* Puts one of the process's connected RC queue pairs into error. False if it has none. */
bool sim_verbs_break_connection(const struct sim_process *process);
/* The application may close the region at this address, so a stale key for it is no one's fault. */
void sim_verbs_allow_revocation(void *memory);

#endif
