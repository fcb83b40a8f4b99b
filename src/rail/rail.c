/* Assembles the ranked list of rails, and answers questions about a rail and a remote locator. */
#include <string.h>
#include <strings.h>

#include "base/host.h"
#include "base/log.h"
#include "rail/discovery.h"

#define ROUTED_HOP_LIMIT 64
/* For rails that are down, in case no event tells of their return. */
#define REVIEW_INTERVAL_NS BRAID_SECOND
#define TEND_INTERVAL_NS (5 * BRAID_MS)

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

static unsigned order_of(const struct braid_rail *rail)
{
	return (!rail->is_up << 8 | rail->rank) * BRAID_DISTANCES + rail->distance;
}

/* Insertion keeps rails of one rank in the order they were found. */
static void sort(struct braid_rails *rails)
{
	for (unsigned i = 1; i < rails->count; i++) {
		struct braid_rail rail = rails->rails[i];
		unsigned at = i;

		for (; at && order_of(&rails->rails[at - 1]) > order_of(&rail); at--)
			rails->rails[at] = rails->rails[at - 1];
		rails->rails[at] = rail;
	}
}

void braid_discovery_omit(const struct braid_discovery *discovery, const struct braid_rail *rail,
			  bool is_rdma, const char *reason)
{
	if (discovery->note_omission)
		discovery->note_omission(rail, is_rdma, reason);
}

void braid_discovery_add(struct braid_discovery *discovery, const struct braid_rail *rail)
{
	struct braid_rails *rails = discovery->rails;

	if (rails->count == BRAID_RAIL_MAX) {
		const struct braid_rail *last = &rails->rails[rails->count - 1];
		bool is_better = order_of(rail) < order_of(last);
		const struct braid_rail *loser = is_better ? last : rail;

		if (loser->is_up)
			braid_warn("more than %d rails: leaving out %s\n", BRAID_RAIL_MAX,
				   loser->name);
		braid_discovery_omit(discovery, loser, loser->nic, "there are 16 better rails");
		if (!is_better)
			return;
		rails->count--;
	}
	rails->rails[rails->count++] = *rail;
	sort(rails);
}

static void list_interfaces(struct braid_discovery *discovery)
{
	if (!getifaddrs(&discovery->interfaces))
		return;
	braid_warn("cannot list IP interfaces: %s\n", strerror(errno));
	discovery->interfaces = NULL;
}

/* Ranks on a node start at different ones of their nearest rails. */
static void spread(struct braid_rails *rails, unsigned local_rank)
{
	unsigned count = 0;

	while (count < rails->count && order_of(&rails->rails[count]) == order_of(rails->rails))
		count++;
	for (unsigned turns = count ? local_rank % count : 0; turns; turns--) {
		struct braid_rail first = rails->rails[0];

		memmove(rails->rails, rails->rails + 1, (count - 1) * sizeof(first));
		rails->rails[count - 1] = first;
	}
}

void braid_rails_survey(struct braid_rails *rails, const struct braid_settings *settings,
			const char *device, braid_omission_fn *note_omission)
{
	struct braid_discovery discovery = {.rails = rails,
					    .settings = settings,
					    .device = device,
					    .note_omission = note_omission};
	char text[INET6_ADDRSTRLEN];

	memset(rails, 0, sizeof(*rails));
	pthread_mutex_init(&rails->mutex, NULL);
	rails->settings = settings;
	if (!(settings->links & (BRAID_LINK_UD | BRAID_LINK_UDP)))
		return;
	list_interfaces(&discovery);
	if (settings->links & BRAID_LINK_UD)
		braid_discover_ports(&discovery);
	rails->lockable_bytes = rails->nic_count ? braid_host_lockable_bytes() : UINT64_MAX;
	for (unsigned i = 0; i < rails->nic_count; i++)
		rails->nics[i].lockable_bytes = rails->lockable_bytes / rails->nic_count;
	braid_measure_distances(rails);
	sort(rails);
	spread(rails, braid_host_local_rank());
	if (settings->links & BRAID_LINK_UDP)
		braid_discover_interfaces(&discovery);
	if (discovery.interfaces)
		freeifaddrs(discovery.interfaces);

	for (unsigned i = 0; i < settings->rail_count; i++)
		rails->unmatched_patterns |= (uint32_t)!discovery.pattern_has_matched[i] << i;
	for (unsigned i = 0; i < rails->count; i++) {
		struct braid_rail *rail = &rails->rails[i];

		rail->locator.rail = i;
		rail->service_level = settings->service_level;
		rail->traffic_class = settings->traffic_class;
		if (rail->is_up)
			braid_info("rail %s: %s, MTU %u, distance %u\n", rail->name,
				   braid_ip_format(&rail->locator.ip, text), rail->locator.mtu,
				   rail->distance);
	}
}

void braid_rails_open(struct braid_rails *rails, const struct braid_settings *settings,
		      const char *device)
{
	braid_rails_survey(rails, settings, device, NULL);
	if (!rails->nic_count)
		return;
	braid_host_raise_lock_limit();
	/* Before Linux 5.13 a fork could move a registered page from under the NIC. */
	if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init())
		braid_warn("memory was registered before braid started: fork() is not safe\n");
}

void braid_rails_warn_of_unmatched(const struct braid_rails *rails)
{
	const struct braid_settings *settings = rails->settings;

	for (unsigned i = 0; i < settings->rail_count; i++)
		if (rails->unmatched_patterns >> i & 1 && !settings->rails_are_excluded)
			braid_notice("FI_BRAID_RAILS names %s, which matches no rail of this host",
				     settings->rails[i].text);
}

/* A RoCE port always has link-local GIDs, but peers on routable ones could not pair with those. */
static bool has_lost_address(const struct braid_locator *before, const struct braid_locator *now)
{
	return now->kind >= BRAID_RAIL_ROCE_V1 && braid_ip_is_link_local(&now->ip) &&
	       !braid_ip_is_link_local(&before->ip) && !braid_ip_is_wildcard(&before->ip);
}

/* A rail that is down keeps its last address, so that a flap need not change the record. */
static void examine(struct braid_discovery *discovery, struct braid_rail *rail)
{
	struct braid_rail now = *rail;

	rail->problem = rail->nic ? braid_examine_port(discovery, &now)
				  : braid_examine_interface(discovery, &now);
	if (!rail->problem && has_lost_address(&rail->locator, &now.locator))
		rail->problem = "its interface has lost its IP address";
	if (rail->problem) {
		rail->revision += rail->is_up;
		rail->is_up = false;
	} else if (!rail->is_up || !braid_locators_are_equal(&now.locator, &rail->locator) ||
		   now.gid_index != rail->gid_index || now.pkey_index != rail->pkey_index) {
		*rail = now;
		rail->problem = NULL;
		rail->is_up = true;
		rail->revision++;
	}
}

static void tend(struct braid_rails *rails, uint64_t now_ns)
{
	struct braid_discovery discovery = {.rails = rails, .settings = rails->settings};
	bool is_due = now_ns >= rails->review_at_ns, has_news[BRAID_NIC_MAX];

	if (is_due)
		rails->review_at_ns = now_ns + REVIEW_INTERVAL_NS;
	for (unsigned i = 0; i < rails->nic_count; i++) {
		braid_nic_read_events(&rails->nics[i]);
		has_news[i] = atomic_exchange(&rails->nics[i].has_port_news, false);
	}
	for (unsigned i = 0; i < rails->count; i++) {
		struct braid_rail *rail = &rails->rails[i];

		if (!(rail->nic && has_news[rail->nic->index]) && (rail->is_up || !is_due))
			continue;
		if (!discovery.interfaces)
			list_interfaces(&discovery);
		examine(&discovery, rail);
	}
	if (discovery.interfaces)
		freeifaddrs(discovery.interfaces);
}

void braid_rails_tend(struct braid_rails *rails, uint64_t now_ns)
{
	if (now_ns < rails->tend_at_ns || pthread_mutex_trylock(&rails->mutex))
		return;
	rails->tend_at_ns = now_ns + TEND_INTERVAL_NS;
	tend(rails, now_ns);
	pthread_mutex_unlock(&rails->mutex);
}

/* Entered with the mutex, which it releases. */
static void update(struct braid_rail_view *view)
{
	memcpy(view->rails, view->shared->rails, view->count * sizeof(*view->rails));
	pthread_mutex_unlock(&view->shared->mutex);
}

void braid_rail_view_init(struct braid_rail_view *view, struct braid_rails *rails, uint64_t now_ns)
{
	view->count = rails->count;
	view->nic_count = rails->nic_count;
	view->shared = rails;
	pthread_mutex_lock(&rails->mutex);
	tend(rails, now_ns);
	update(view);
}

void braid_rail_view_refresh(struct braid_rail_view *view)
{
	if (!pthread_mutex_trylock(&view->shared->mutex))
		update(view);
}

void braid_rails_close(struct braid_rails *rails)
{
	pthread_mutex_destroy(&rails->mutex);
	for (unsigned i = 0; i < rails->nic_count; i++)
		braid_nic_close(&rails->nics[i]);
}

bool braid_locators_are_equal(const struct braid_locator *a, const struct braid_locator *b)
{
	return !memcmp(&a->ip, &b->ip, sizeof(a->ip)) && a->port == b->port && a->mtu == b->mtu &&
	       a->lid == b->lid && a->kind == b->kind && a->needs_grh == b->needs_grh;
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
	struct ibv_ah_attr path = {
		.dlid = remote->lid, .sl = rail->service_level, .port_num = rail->port_number};

	if (rail->locator.needs_grh || remote->needs_grh ||
	    !braid_rail_shares_subnet(rail, remote)) {
		path.is_global = 1;
		path.grh.sgid_index = rail->gid_index;
		path.grh.traffic_class = rail->traffic_class;
		path.grh.hop_limit = ROUTED_HOP_LIMIT;
		memcpy(path.grh.dgid.raw, &remote->ip, sizeof(remote->ip));
	}
	return path;
}
