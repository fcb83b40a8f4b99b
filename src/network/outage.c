/* Follows this host's rails as they go down and come up, and tells the user of each change. */
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "network/network.h"

/* A rail may print this many lines at once, and then one in each interval. */
#define LINE_BURST 10
#define LINE_INTERVAL_NS (60 * BRAID_SECOND)
/* One cable fails for many peers at about the same time. */
#define ONE_EVENT_NS (10 * BRAID_SECOND)

static BRAID_PRINTF(3) bool print(struct braid_network *network, unsigned rail, const char *format,
				  ...)
{
	const struct braid_local *local = network->local;
	struct braid_rail_log *log = &network->rail_logs[rail];
	uint64_t paid_until_ns = braid_max(log->paid_until_ns, local->now_ns) + LINE_INTERVAL_NS;
	char text[BRAID_TEXT_SIZE];
	va_list arguments;

	if (paid_until_ns > local->now_ns + LINE_BURST * LINE_INTERVAL_NS)
		return false;
	log->paid_until_ns = paid_until_ns;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	braid_notice("rail %s of %s %s%s", local->rails->rails[rail].name, local->self.host, text,
		     paid_until_ns > local->now_ns + (LINE_BURST - 1) * LINE_INTERVAL_NS
			     ? "; it is flapping, so only one change a minute is printed"
			     : "");
	return true;
}

bool braid_network_report_reach(struct braid_network *network, unsigned rail,
				const struct braid_record *peer, bool reaches)
{
	struct braid_rail_log *log = &network->rail_logs[rail];
	uint64_t now_ns = network->local->now_ns;
	char name[BRAID_TEXT_SIZE] = "";

	if (!reaches && log->lost_peer_at_ns && now_ns - log->lost_peer_at_ns < ONE_EVENT_NS)
		return false;
	log->lost_peer_at_ns = reaches ? 0 : now_ns;
	braid_record_describe(peer, name, sizeof(name));
	return print(network, rail, reaches ? "reaches %s again" : "no longer reaches %s", name);
}

void braid_network_report_mtu(struct braid_network *network, unsigned rail,
			      const struct braid_record *peer, unsigned mtu, const char *cause)
{
	const struct braid_rail *own = &network->local->rails->rails[rail];
	unsigned overhead = own->nic ? 0 : braid_udp_overhead(&own->locator.ip);
	char name[BRAID_TEXT_SIZE] = "";

	if (network->rail_logs[rail].has_told_mtu)
		return;
	braid_record_describe(peer, name, sizeof(name));
	network->rail_logs[rail].has_told_mtu =
		print(network, rail, "has an MTU of %u, and uses %u to reach %s: %s",
		      own->locator.mtu + overhead, mtu + overhead, name, cause);
}

static bool has_rdma(const struct braid_network *network)
{
	for (unsigned i = 0; i < network->local->rails->count; i++)
		if (network->by_rail[i] && network->by_rail[i]->rail->nic)
			return true;
	return false;
}

bool braid_network_should_explain_udp(const struct braid_network *network)
{
	return !network->has_explained_udp && (has_rdma(network) || network->rejections[0]);
}

void braid_network_explain_udp(struct braid_network *network, const struct braid_record *peer,
			       bool has_matching_rail)
{
	char name[BRAID_TEXT_SIZE] = "";

	network->has_explained_udp = true;
	braid_record_describe(peer, name, sizeof(name));
	braid_notice("%s uses UDP, not RDMA, to reach %s: %s", network->local->self.host, name,
		     !has_rdma(network)	 ? network->rejections
		     : has_matching_rail ? "no RDMA rail reaches it"
					 : "it has no matching RDMA rail");
}

bool braid_network_has_lost_rail(const struct braid_network *network)
{
	for (unsigned i = 0; i < network->local->rails->count; i++)
		if (network->by_rail[i] && !network->by_rail[i]->rail->is_up)
			return true;
	return false;
}

/*
 * Interfaces that the job does not use come and go, and the rails of a port mostly change together.
 */
bool braid_network_cares_for(const struct braid_network *network, const struct braid_rail *rail)
{
	const struct braid_rail_view *rails = network->local->rails;
	bool is_first = true, is_used = false;

	for (const struct braid_rail *other = rails->rails; other < rails->rails + rails->count;
	     other++) {
		if (!braid_rails_share_port(other, rail))
			continue;
		if (other < rail && other->is_up == rail->is_up)
			return false;
		is_first &= other >= rail;
		is_used |= network->reaching_rails >> other->locator.rail & 1;
	}
	return is_first ? is_used || rail->nic : network->reaching_rails >> rail->locator.rail & 1;
}

static void tell_of_change(struct braid_network *network, const struct braid_rail *rail)
{
	unsigned index = rail->locator.rail;
	struct braid_rail_log *log = &network->rail_logs[index];
	bool was_up = log->was_up;

	log->was_up = rail->is_up;
	log->revision = rail->revision;
	if (!braid_network_cares_for(network, rail))
		return;
	if (!rail->is_up && was_up)
		print(network, index, "is down: %s", rail->problem);
	else if (rail->is_up && !was_up)
		print(network, index, "is up");
	else if (rail->is_up)
		print(network, index,
		      rail->nic ? "has changed its GID, LID or partition"
				: "has changed its address or interface");
}

static void follow(struct braid_network *network, const struct braid_rail *rail)
{
	unsigned index = rail->locator.rail;
	struct braid_carrier *carrier = network->by_rail[index];
	bool has_moved = network->rail_logs[index].revision != rail->revision;

	/* A rail with no carrier waits its turn to get one. */
	if (!carrier && (!has_moved || network->opening.errand))
		return;
	if (has_moved)
		tell_of_change(network, rail);
	if (!carrier) {
		if (rail->is_up)
			braid_network_add_rail(network, rail);
		return;
	}

	struct braid_locator before = carrier->locator;
	if (rail->is_up)
		carrier->ops->follow_rail(carrier);
	if (!has_moved && braid_locators_are_equal(&before, &carrier->locator))
		return;
	braid_network_note_locator(network, &carrier->locator);
	network->upcalls->rail_changed(
		network->owner, index,
		has_moved || !braid_locators_coincide(&before, &carrier->locator));
}

void braid_network_follow_rails(struct braid_network *network)
{
	struct braid_rail_view *rails = network->local->rails;

	braid_rail_view_refresh(rails);
	for (unsigned i = 0; i < rails->count; i++)
		follow(network, &rails->rails[i]);
}
