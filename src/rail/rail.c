/* Assembles the ranked list of rails, and answers questions about a rail and a remote locator. */
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "rail/discovery.h"

#define ROUTED_HOP_LIMIT 64

static bool matches(const struct braid_rail_pattern *pattern, const struct braid_rail *rail,
		    const char *device)
{
	char port[BRAID_NAME_SIZE] = "";

	if (pattern->is_subnet)
		return braid_ip_common_bits(&pattern->subnet, &rail->locator.ip) >=
		       pattern->subnet_bits;
	if (device)
		braid_append(port, sizeof(port), "%s:%u", device, rail->port_number);
	return !strcasecmp(pattern->text, rail->interface) || !strcasecmp(pattern->text, port) ||
	       (device && !strcasecmp(pattern->text, device));
}

bool braid_discovery_allows(struct braid_discovery *discovery, const struct braid_rail *rail,
			    const char *device)
{
	const struct braid_settings *settings = discovery->settings;
	bool is_listed = false;

	for (unsigned i = 0; i < settings->rail_count; i++)
		if (matches(&settings->rails[i], rail, device))
			is_listed = discovery->pattern_has_matched[i] = true;
	return !settings->rail_count || is_listed != settings->rails_are_excluded;
}

/* Insertion keeps rails of one rank in the order they were found. */
static void sort(struct braid_rails *rails)
{
	for (unsigned i = 1; i < rails->count; i++) {
		struct braid_rail rail = rails->rails[i];
		unsigned at = i;

		for (; at && rails->rails[at - 1].rank > rail.rank; at--)
			rails->rails[at] = rails->rails[at - 1];
		rails->rails[at] = rail;
	}
}

void braid_discovery_add(struct braid_discovery *discovery, const struct braid_rail *rail)
{
	struct braid_rails *rails = discovery->rails;

	if (rails->count == BRAID_RAIL_MAX) {
		bool is_better = rail->rank < rails->rails[rails->count - 1].rank;

		braid_warn("more than %d rails: leaving out %s\n", BRAID_RAIL_MAX,
			   is_better ? rails->rails[rails->count - 1].name : rail->name);
		if (!is_better)
			return;
		rails->count--;
	}
	rails->rails[rails->count++] = *rail;
	sort(rails);
}

void braid_rails_open(struct braid_rails *rails, const struct braid_settings *settings)
{
	struct braid_discovery discovery = {.rails = rails, .settings = settings};
	char text[INET6_ADDRSTRLEN];

	memset(rails, 0, sizeof(*rails));
	if (!(settings->links & (BRAID_LINK_UD | BRAID_LINK_UDP)))
		return;
	if (getifaddrs(&discovery.interfaces)) {
		braid_warn("cannot list IP interfaces: %s\n", strerror(errno));
		discovery.interfaces = NULL;
	}
	if (settings->links & BRAID_LINK_UD)
		braid_discover_ports(&discovery);
	braid_rank_by_locality(rails);
	sort(rails);
	if (settings->links & BRAID_LINK_UDP)
		braid_discover_interfaces(&discovery);
	if (discovery.interfaces)
		freeifaddrs(discovery.interfaces);

	for (unsigned i = 0; i < settings->rail_count; i++)
		if (!discovery.pattern_has_matched[i] && !settings->rails_are_excluded)
			braid_notice("FI_BRAID_RAILS names %s, which matches no rail of this host",
				     settings->rails[i].text);
	for (unsigned i = 0; i < rails->count; i++) {
		struct braid_rail *rail = &rails->rails[i];

		rail->locator.rail = i;
		braid_info("rail %s: %s, MTU %u\n", rail->name,
			   braid_ip_format(&rail->locator.ip, text), rail->locator.mtu);
	}
}

void braid_rails_close(struct braid_rails *rails)
{
	for (unsigned i = 0; i < rails->nic_count; i++)
		braid_nic_close(&rails->nics[i]);
}

bool braid_rail_can_address(const struct braid_rail *rail, const struct braid_locator *remote)
{
	const struct braid_locator *local = &rail->locator;

	if (local->kind != remote->kind)
		return false;
	if (local->kind == BRAID_RAIL_INFINIBAND || local->kind == BRAID_RAIL_ROCE_V1)
		return true;
	return braid_ip_is_v4(&local->ip) == braid_ip_is_v4(&remote->ip) &&
	       braid_ip_is_loopback(&local->ip) == braid_ip_is_loopback(&remote->ip);
}

bool braid_rail_shares_subnet(const struct braid_rail *rail, const struct braid_locator *remote)
{
	return braid_ip_common_bits(&rail->locator.ip, &remote->ip) >= rail->subnet_bits;
}

struct ibv_ah_attr braid_rail_path_to(const struct braid_rail *rail,
				      const struct braid_locator *remote)
{
	struct ibv_ah_attr path = {.dlid = remote->lid, .port_num = rail->port_number};

	if (rail->locator.needs_grh || remote->needs_grh ||
	    !braid_rail_shares_subnet(rail, remote)) {
		path.is_global = 1;
		path.grh.sgid_index = rail->gid_index;
		path.grh.hop_limit = ROUTED_HOP_LIMIT;
		memcpy(path.grh.dgid.raw, &remote->ip, sizeof(remote->ip));
	}
	return path;
}
