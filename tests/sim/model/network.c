/*
 * A packet waits for the sending NIC, meets its fate, waits in the switch for the receiving NIC,
 * and arrives. Without faults, packets between two NICs stay in order.
 */
#include "tests/sim/model/network.h"

#include <stdlib.h>
#include <string.h>

#define HEADER_BYTES 64
#define LARGEST_RC_PACKET 4096
#define ON_HOST_LATENCY_NS 700

struct cut {
	const struct sim_host *from, *to;
	uint64_t until_ns;
};

struct sim_faults sim_faults;
uint64_t sim_latency_ns = 2 * BRAID_US;

static struct sim_queue cuts;

void sim_network_cut(const struct sim_host *from, const struct sim_host *to, uint64_t duration_ns)
{
	struct cut *cut = sim_allocate(sizeof(*cut));

	SIM_TRACE("host %ld cannot reach host %ld for %ld ns", from->index, to->index, duration_ns);
	*cut = (struct cut){from, to, sim_now() + duration_ns};
	sim_queue_push(&cuts, cut);
}

static bool is_cut(const struct sim_packet *packet)
{
	const struct cut *cut;

	for (size_t i = 0; (cut = sim_queue_at(&cuts, i)); i++)
		if (cut->from == packet->from->host && cut->to == packet->to->host &&
		    sim_now() < cut->until_ns)
			return true;
	return packet->from->down || packet->to->down || packet->from->loses_sent ||
	       packet->to->loses_received;
}

/* Occupies one direction of a NIC's cable, and returns when the packet is through. */
static uint64_t occupy(uint64_t *free_ns, const struct sim_nic *nic, size_t size, uint64_t start_ns)
{
	if (*free_ns < start_ns)
		*free_ns = start_ns;
	*free_ns += (size + HEADER_BYTES) * BRAID_US / nic->bytes_per_us;
	return *free_ns = *free_ns < sim_now() ? sim_now() : *free_ns;
}

/* A long RC request stands for many packets, of which the first reached the switch a while ago. */
static uint64_t reached_switch_ns(const struct sim_packet *packet)
{
	if (packet->carrier != SIM_RC || packet->size <= LARGEST_RC_PACKET)
		return sim_now();
	return sim_now() -
	       (packet->size - LARGEST_RC_PACKET) * BRAID_US / packet->from->bytes_per_us;
}

static struct sim_packet *packet_of(struct sim_event *event)
{
	return SIM_CONTAINER(event, struct sim_packet, event);
}

static void arrive(struct sim_event *event)
{
	packet_of(event)->arrive(packet_of(event));
}

static void drop(struct sim_packet *packet, enum sim_counter reason, const char *format)
{
	SIM_TRACE(format, packet->size, packet->sender->rank, packet->to->host->index);
	packet->sender->counters[reason]++;
	free(packet);
}

static void cross_switch(struct sim_packet *packet)
{
	struct sim_nic *to = packet->to;
	uint64_t longest_wait_ns = to->switch_queue_bytes * BRAID_US / to->bytes_per_us;

	if (to->is_paused) {
		sim_queue_push(&to->held, packet);
		return;
	}
	if (to->switch_queue_bytes && to->ingress_free_ns > sim_now() + longest_wait_ns) {
		drop(packet, SIM_SWITCH_DROPS, "full switch: %ld bytes, rank %ld to host %ld");
		return;
	}

	uint64_t arrival_ns =
		occupy(&to->ingress_free_ns, to, packet->size, reached_switch_ns(packet));
	arrival_ns += packet->from->host == to->host ? ON_HOST_LATENCY_NS : sim_latency_ns;
	if (sim_chance(sim_faults.delay)) {
		packet->sender->counters[SIM_PACKETS_DELAYED]++;
		arrival_ns += sim_spread(BRAID_US, BRAID_US + sim_faults.longest_delay_ns);
	}
	packet->event.fire = arrive;
	sim_schedule(&packet->event, arrival_ns);
}

void sim_network_pause(struct sim_nic *nic, bool is_paused)
{
	nic->is_paused = is_paused;
	while (!is_paused && nic->held.count)
		cross_switch(sim_queue_take(&nic->held, 0));
}

static struct sim_packet *copy_of(const struct sim_packet *packet)
{
	return memcpy(sim_allocate(packet->footprint), packet, packet->footprint);
}

bool sim_network_hold(const struct sim_packet *packet)
{
	sim_queue_push(&packet->to->held, copy_of(packet));
	return true;
}

static void garble(struct sim_packet *packet)
{
	if (!packet->size)
		return;

	uint8_t *byte = sim_packet_payload(packet) + sim_spread(0, packet->size - 1);
	if (sim_one_in(4))
		packet->size = sim_below(packet->size);
	else
		*byte = SIM_PICK(0, 0xff, *byte + 1, *byte - 1, sim_random());
}

static void depart(struct sim_event *event)
{
	struct sim_packet *packet = packet_of(event);

	if (sim_faults.watch)
		sim_faults.watch(packet);
	if (is_cut(packet)) {
		drop(packet, SIM_PACKETS_CUT, "cut off: %ld bytes, rank %ld to host %ld");
		return;
	}
	if (sim_chance(sim_faults.loss) || (sim_faults.drops && sim_faults.drops(packet))) {
		drop(packet, SIM_PACKETS_LOST, "lost: %ld bytes, rank %ld to host %ld");
		return;
	}
	if (sim_chance(sim_faults.garbling))
		garble(packet);
	if (sim_chance(sim_faults.duplication)) {
		packet->sender->counters[SIM_PACKETS_DUPLICATED]++;
		cross_switch(copy_of(packet));
	}
	cross_switch(packet);
}

uint64_t sim_network_send(struct sim_packet *packet)
{
	uint64_t departure_ns =
		occupy(&packet->from->egress_free_ns, packet->from, packet->size, sim_now());

	packet->from->bytes_sent += packet->size;
	packet->event.fire = depart;
	sim_schedule(&packet->event, departure_ns);
	return departure_ns;
}
