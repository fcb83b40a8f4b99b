/* Carries packets between NICs, and holds the rates of every fault that the models inject. */
#ifndef BRAID_SIM_NETWORK_H
#define BRAID_SIM_NETWORK_H

#include "tests/sim/core/process.h"
#include "tests/sim/model/cluster.h"

enum sim_carrier {
	SIM_UDP,
	SIM_UD,
	SIM_RC
};

/* One block of `footprint` bytes, which begins with this header; the rest is the carrier's. */
struct sim_packet {
	struct sim_event event;
	size_t footprint;
	enum sim_carrier carrier;
	struct sim_process *sender;
	struct sim_nic *from, *to;
	size_t size, payload_offset;
	size_t largest_on_wire; /* with its headers; 0 if a router would cut it into fragments */
	uint64_t flow;		/* stands for the ports that switches hash */
	uint64_t not_before_ns; /* when its last byte may leave */
	uint16_t pkey;
	uint8_t service_level, traffic_class;
	/* Takes over the packet. */
	void (*arrive)(struct sim_packet *packet);
};

static inline uint8_t *sim_packet_payload(struct sim_packet *packet)
{
	return (uint8_t *)packet + packet->payload_offset;
}

/* Rates are per mille. All zeroes is a world without faults. */
struct sim_faults {
	unsigned loss, duplication, delay;
	/* Damage that checksums miss. braid has none of its own, so messages are not audited. */
	unsigned garbling;
	uint64_t longest_delay_ns;
	bool has_even_delay; /* each is the longest */
	/* Told of every packet as it leaves its NIC, before its fate is decided. */
	void (*watch)(struct sim_packet *packet);
	/* Told of every UD packet that reaches a queue pair. */
	void (*watch_ud)(int sender, int receiver);
	/* Asked about every packet, for tests that lose or alter one in particular. */
	bool (*drops)(struct sim_packet *packet);

	unsigned socket_refusal;
	unsigned nic_stall, error_after_delivery;
	/* On a soft device: a read reports success with no data, and its queue pair fails. */
	unsigned hollow_read;
	unsigned mr_refusal, qp_refusal, ah_refusal;
	uint64_t longest_block_ns; /* of a verbs call, in a process with two threads */
};

extern struct sim_faults sim_faults;
/* One way, between hosts. */
extern uint64_t sim_latency_ns;

/* Takes over the packet. Returns the time at which its last byte leaves the sending NIC. */
uint64_t sim_network_send(struct sim_packet *packet);
/* Loses everything that one host sends to another for a while. */
void sim_network_cut(const struct sim_host *from, const struct sim_host *to, uint64_t duration_ns);
/* While it is paused, the switch keeps what is bound for the NIC, and then hands over all of it. */
void sim_network_pause(struct sim_nic *nic, bool is_paused);
/* For `drops`: keeps a copy of the packet until the next end of a pause. Returns true. */
bool sim_network_hold(const struct sim_packet *packet);

#endif
