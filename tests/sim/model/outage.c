#include "tests/sim/model/outage.h"

#include <stdlib.h>

#include "tests/sim/verbs/control.h"

struct sim_outage {
	struct sim_event change;
	struct sim_nic *nic;
	enum sim_outage_kind kind;
	bool is_out, also_unplugs;
	unsigned changes_left;
	uint64_t period_ns;
};

static void set_cable(struct sim_nic *nic, bool is_out)
{
	if (nic->device)
		sim_verbs_set_port(nic->device, !is_out);
	nic->down = is_out;
}

static void toggle(struct sim_outage *outage)
{
	struct sim_nic *nic = outage->nic;
	bool is_out = outage->is_out = !outage->is_out;

	SIM_TRACE(is_out ? "host %ld, plane %ld, NIC %ld: outage of kind %ld starts"
			 : "host %ld, plane %ld, NIC %ld: outage of kind %ld ends",
		  nic->host->index, nic->plane, nic->ordinal, outage->kind);
	switch (outage->kind) {
	case SIM_UNPLUGGED:
		set_cable(nic, is_out);
		break;
	case SIM_READDRESSED:
		if (outage->also_unplugs)
			set_cable(nic, is_out);
		(is_out ? sim_verbs_withdraw_gids : sim_verbs_restore_gids)(nic->device);
		break;
	case SIM_PAUSED:
		sim_network_pause(nic, is_out);
		break;
	default:
		nic->loses_sent = is_out && outage->kind != SIM_DEAF;
		nic->loses_received = is_out && outage->kind != SIM_MUTE;
	}
}

void sim_end_outage(struct sim_nic *nic)
{
	struct sim_outage *outage = nic->outage;

	if (!outage)
		return;
	if (outage->is_out)
		toggle(outage);
	sim_cancel(&outage->change);
	nic->outage = NULL;
	free(outage);
}

static void change(struct sim_event *event)
{
	struct sim_outage *outage = SIM_CONTAINER(event, struct sim_outage, change);

	if (!--outage->changes_left) {
		sim_end_outage(outage->nic);
		return;
	}
	toggle(outage);
	sim_schedule(event, sim_now() + outage->period_ns / 2 + sim_below(outage->period_ns));
}

bool sim_start_flapping(struct sim_nic *nic, enum sim_outage_kind kind, unsigned count,
			uint64_t period_ns)
{
	bool is_roce = nic->device && nic->device->port.link_layer == IBV_LINK_LAYER_ETHERNET;

	if (nic->outage)
		return false;
	nic->outage = sim_allocate(sizeof(*nic->outage));
	*nic->outage = (struct sim_outage){
		.change.fire = change,
		.nic = nic,
		.kind = kind == SIM_READDRESSED && !is_roce ? SIM_UNPLUGGED : kind,
		.also_unplugs = sim_one_in(2),
		.changes_left = 2 * count - 1,
		.period_ns = period_ns};
	toggle(nic->outage);
	if (period_ns != SIM_FOR_GOOD)
		sim_schedule(&nic->outage->change, sim_now() + period_ns);
	return true;
}

bool sim_start_outage(struct sim_nic *nic, enum sim_outage_kind kind, uint64_t duration_ns)
{
	return sim_start_flapping(nic, kind, 1, duration_ns);
}
