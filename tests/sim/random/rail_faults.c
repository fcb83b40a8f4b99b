/* Strikes rails at random instants, and on the Nth packet of a step of the protocol. */
#include "tests/sim/driver/job.h"
#include "tests/sim/model/fabric.h"
#include "tests/sim/model/outage.h"
#include "tests/sim/random/rails.h"
#include "tests/sim/verbs/control.h"

#define LONGEST_OUTAGE_NS (3 * BRAID_SECOND)
#define LONGEST_FLAP_NS (200 * BRAID_MS)
#define MOST_FLAPS 8
#define MOST_STRIKES 6
#define STEP_COUNT (SIM_AT_OTHER + 1 - SIM_FIRST_STEP)
#define LATEST_PACKET 30
#define SHORTEST_STRANDED (8 * SIM_KIB)

/* For each step: its packets until a strike, or 0 for never. */
static unsigned countdowns[STEP_COUNT];
static unsigned strikes_left;

/* Faults belong to no rank, and only their sum is of interest. */
static void count(enum sim_counter counter)
{
	sim_ranks[0].process->counters[counter]++;
}

/* Never the loopback, which is a host's first. */
static struct sim_nic *any_nic(void)
{
	const struct sim_host *host = sim_queue_at(&sim_hosts, sim_below(sim_hosts.count));

	return sim_queue_at(&host->nics, 1 + sim_below(host->nics.count - 1));
}

static uint64_t choose_duration(void)
{
	return sim_spread(10 * BRAID_US, LONGEST_OUTAGE_NS);
}

static void put_out(struct sim_nic *nic, enum sim_outage_kind kind, uint64_t duration_ns,
		    bool is_for_good)
{
	static const enum sim_counter counters[SIM_OUTAGE_KINDS] = {
		SIM_PORTS_DOWN,	   SIM_GIDS_MOVED,     SIM_SENT_LOST,
		SIM_RECEIVED_LOST, SIM_BOTH_WAYS_LOST, SIM_PAUSES};
	bool is_roce = nic->device && nic->device->port.link_layer == IBV_LINK_LAYER_ETHERNET;

	is_for_good &= !sim_is_lifeline(nic);
	if (!sim_start_outage(nic, kind, is_for_good ? SIM_FOR_GOOD : duration_ns))
		return;
	count(kind == SIM_READDRESSED && !is_roce ? SIM_PORTS_DOWN : counters[kind]);
	if (is_for_good)
		count(SIM_DEAD_FOR_GOOD);
}

static void put_out_host(const struct sim_host *host, bool spares_ethernet)
{
	enum sim_outage_kind kind = sim_below(SIM_OUTAGE_KINDS);
	uint64_t duration_ns = choose_duration();
	bool is_for_good = sim_one_in(2);
	struct sim_nic *nic;

	count(spares_ethernet ? SIM_RDMA_OUTAGES : SIM_BLACKOUTS);
	for (size_t i = 1; (nic = sim_queue_at(&host->nics, i)); i++)
		if (nic->device || !spares_ethernet)
			put_out(nic, kind, duration_ns, is_for_good);
}

static void break_queue_pairs(const struct sim_nic *nic, enum ibv_qp_type type)
{
	if (nic->device && sim_verbs_break_all(nic->device, type))
		count(type == IBV_QPT_RC ? SIM_RC_BROKEN : SIM_UD_BROKEN);
}

/*
 * A new UD queue pair has another number, which a peer that has yet to be met learns by a lifeline.
 */
static bool break_queue(const struct sim_device *device)
{
	switch (sim_below(3)) {
	case 0:
		return sim_verbs_break_cq(device, sim_one_in(2) && !sim_is_lifeline(device->nic)
							  ? IBV_QPT_UD
							  : IBV_QPT_RC);
	case 1:
		return sim_verbs_break_srq(device);
	default:
		return sim_verbs_fail_ud_send(device);
	}
}

/* These last for good. Only one spine ever dies, so that some flow always passes. */
static void damage_path(struct sim_nic *nic)
{
	bool is_infiniband = nic->device && nic->device->port.lid;

	if (sim_fabric.spine_count && sim_one_in(2)) {
		sim_fabric.up[nic->leaf][0].is_dead = sim_fabric.down[nic->leaf][0].is_dead = true;
		count(SIM_SPINES_DEAD);
	} else if (nic->device && !is_infiniband && sim_one_in(2)) {
		nic->device->moves++;
		count(SIM_NEIGHBOURS_MOVED);
	} else {
		nic->path_mtu = 1500;
		count(SIM_MTUS_SHRUNK);
	}
}

/* `partner` is at the other end of the packet that set this off, or any NIC. */
static void strike(struct sim_nic *nic, const struct sim_nic *partner)
{
	strikes_left--;
	switch (sim_below(15)) {
	case 0:
	case 1:
		break_queue_pairs(nic, sim_one_in(3) ? IBV_QPT_UD : IBV_QPT_RC);
		break;
	case 2:
		/* What the switch holds outlives the queue pair that sent it. */
		put_out(nic, SIM_PAUSED, choose_duration(), true);
		break_queue_pairs(partner, IBV_QPT_RC);
		break;
	case 3:
		if (sim_start_flapping(nic, sim_below(SIM_OUTAGE_KINDS),
				       2 + sim_below(MOST_FLAPS - 1),
				       sim_spread(10 * BRAID_US, LONGEST_FLAP_NS)))
			count(SIM_FLAPPINGS);
		break;
	case 4:
		put_out_host(nic->host, nic->host->devices.count && sim_one_in(2));
		break;
	case 5:
		if (nic->device && break_queue(nic->device))
			count(SIM_QUEUES_BROKEN);
		break;
	case 6:
	case 7:
		damage_path(nic);
		break;
	default:
		put_out(nic, sim_below(SIM_OUTAGE_KINDS), choose_duration(), sim_one_in(2));
	}
}

static void watch(struct sim_packet *packet)
{
	enum sim_counter step = sim_step_of(packet);
	unsigned *countdown = &countdowns[step - SIM_FIRST_STEP];

	if (!strikes_left || packet->to->plane < 0 || !*countdown || --*countdown)
		return;
	sim_remark("a fault strikes %s", sim_counter_name(step));
	count(step);
	if (sim_one_in(2))
		strike(packet->to, packet->from);
	else
		strike(packet->from, packet->to);
}

/* One write lingers in the fabric until the job is over, and its queue pair gives it up. */
static bool strands_write(struct sim_packet *packet)
{
	if (sim_wire_kind_of(packet) != SIM_WIRE_WRITE || packet->size < SHORTEST_STRANDED ||
	    !strikes_left || !sim_one_in(3))
		return false;
	strikes_left--;
	count(SIM_WRITES_STRANDED);
	break_queue_pairs(packet->from, IBV_QPT_RC);
	return sim_network_hold(packet);
}

static void strike_at_random(struct sim_event *event)
{
	if (!strikes_left)
		return;

	struct sim_nic *nic = any_nic();
	strike(nic, any_nic());
	if (sim_one_in(2))
		sim_schedule(event, sim_now() + sim_spread(BRAID_US, BRAID_MS + sim_now()));
}

void sim_choose_dead_rails(void)
{
	for (unsigned left = SIM_PICK(0, 0, 0, 0, 1, 2); left; left--) {
		struct sim_nic *nic = any_nic();

		/* A port that is down at the start is no rail, so a lifeline can only be silent. */
		put_out(nic,
			sim_is_lifeline(nic) || sim_one_in(2) ? SIM_MUTE + sim_below(3)
							      : SIM_UNPLUGGED,
			choose_duration(), sim_one_in(2));
		count(SIM_DEAD_AT_START);
	}
}

void sim_start_rail_faults(void)
{
	static struct sim_event instant = {.fire = strike_at_random};
	unsigned per_mille = SIM_PICK(0, 50, 100, 250);

	strikes_left = MOST_STRIKES;
	for (unsigned step = 0; step < STEP_COUNT; step++)
		if (sim_chance(per_mille))
			countdowns[step] = sim_spread(1, LATEST_PACKET);
	/* These come late or seldom, and matter most. */
	if (sim_one_in(2))
		countdowns[SIM_PICK(SIM_AT_RDMA_WRITE, SIM_AT_RDMA_WRITE, SIM_AT_RDMA_READ,
				    SIM_AT_READ_RESPONSE, SIM_AT_PIECE, SIM_AT_CLOSE) -
			   SIM_FIRST_STEP] = sim_spread(1, 6);
	/* Few jobs revoke a key at all. */
	if (sim_one_in(2))
		countdowns[SIM_AT_REVOKE - SIM_FIRST_STEP] = 1;
	if (sim_one_in(2))
		sim_schedule(&instant, sim_now() + sim_spread(BRAID_US, 2 * BRAID_MS));
	sim_faults.watch = watch;
	sim_faults.longest_block_ns = SIM_PICK(0, 50 * BRAID_US, 20 * BRAID_MS);
	sim_faults.drops = sim_one_in(3) ? NULL : strands_write;
	if (sim_one_in(4)) {
		sim_faults.loss = SIM_PICK(0, 10);
		sim_faults.duplication = sim_faults.delay = SIM_PICK(0, 20);
		sim_faults.longest_delay_ns = sim_spread(10 * BRAID_US, 5 * BRAID_MS);
		sim_faults.mr_refusal = SIM_PICK(0, 200);
	}
}

void sim_release_pauses(void)
{
	const struct sim_host *host;
	struct sim_nic *nic;

	for (size_t i = 0; (host = sim_queue_at(&sim_hosts, i)); i++)
		for (size_t j = 0; (nic = sim_queue_at(&host->nics, j)); j++)
			if (nic->is_paused)
				sim_end_outage(nic);
			else
				sim_network_pause(nic, false);
}
