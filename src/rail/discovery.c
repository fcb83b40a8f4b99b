/* Assembles the ranked list of rails. */
#include "rail/discovery.h"

#include <string.h>
#include <strings.h>

#include "base/host.h"
#include "base/identity.h"
#include "base/log.h"
#include "rail/netdev.h"

/* DSCP 26 with ECN, which is the class that NIC vendors' guides make lossless. */
#define ROCE_TRAFFIC_CLASS 106
/* So that a port of unknown speed is taken to be no better than the slowest that is common. */
#define UNKNOWN_MEGABITS 1000

bool braid_discovery_begin(struct braid_discovery *discovery)
{
	if (!getifaddrs(&discovery->interfaces))
		return true;
	braid_warn("cannot list IP interfaces: %s\n", strerror(errno));
	discovery->interfaces = NULL;
	return false;
}

void braid_discovery_end(struct braid_discovery *discovery)
{
	if (discovery->interfaces)
		freeifaddrs(discovery->interfaces);
}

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

void braid_discovery_omit(const struct braid_discovery *discovery, const struct braid_rail *rail,
			  bool is_rdma, const char *reason)
{
	if (discovery->note_omission)
		discovery->note_omission(rail, is_rdma, reason);
}

void braid_discovery_reject(const struct braid_discovery *discovery, const char *name,
			    const char *reason)
{
	struct braid_rails *rails = discovery->rails;

	if (!discovery->is_first)
		return;
	braid_info("%s is not used: %s\n", name, reason);
	braid_append(rails->rejections, sizeof(rails->rejections), "%s%s: %s",
		     *rails->rejections ? "; " : "", name, reason);
}

static unsigned order_of(const struct braid_rail *rail)
{
	unsigned standing = !rail->is_up << 8 | rail->rank;

	return (standing * BRAID_SPEEDS + BRAID_SPEEDS - 1 - rail->locator.speed) *
		       BRAID_DISTANCES +
	       rail->distance;
}

/* Insertion keeps equal rails in the order they were found. */
static void sort(struct braid_discovery *discovery)
{
	struct braid_rail *rails = discovery->found;

	for (unsigned i = 1; i < discovery->count; i++) {
		struct braid_rail rail = rails[i];
		unsigned at = i;

		for (; at && order_of(&rails[at - 1]) > order_of(&rail); at--)
			rails[at] = rails[at - 1];
		rails[at] = rail;
	}
}

/* Twice the logarithm of the megabits. */
static uint8_t speed_class(uint64_t bits_per_second)
{
	uint64_t megabits = braid_min(bits_per_second / 1000000, UINT32_MAX);

	megabits = megabits ? megabits : UNKNOWN_MEGABITS;
	return 63 - __builtin_clzll(megabits * megabits);
}

static void complete(const struct braid_settings *settings, struct braid_rail *rail)
{
	bool is_virtual = rail->rank == BRAID_RANK_VIRTUAL || rail->rank >= BRAID_RANK_GATEWAY;

	rail->is_up = !rail->problem;
	rail->locator.is_doubtful = rail->rank >= BRAID_RANK_LOCAL_GID;
	/* Such an interface reports a made-up speed, and its packets leave by a real one. */
	rail->locator.speed = is_virtual ? 0 : speed_class(rail->bits_per_second);
	rail->service_level = settings->service_level;
	if (settings->traffic_class != BRAID_AUTO_CLASS)
		rail->traffic_class = settings->traffic_class;
	else if (rail->locator.kind >= BRAID_RAIL_ROCE_V2)
		rail->traffic_class = ROCE_TRAFFIC_CLASS;
}

void braid_discovery_add(struct braid_discovery *discovery, struct braid_rail rail)
{
	complete(discovery->settings, &rail);
	if (discovery->count == BRAID_RAIL_MAX) {
		const struct braid_rail *last = &discovery->found[discovery->count - 1];
		bool is_better = order_of(&rail) < order_of(last);
		const struct braid_rail *loser = is_better ? last : &rail;

		if (discovery->is_first && loser->is_up && !loser->locator.is_doubtful)
			braid_warn("more than %d rails: leaving out %s\n", BRAID_RAIL_MAX,
				   loser->name);
		braid_discovery_omit(discovery, loser, loser->nic, "there are 32 better rails");
		if (!is_better)
			return;
		discovery->count--;
	}
	discovery->found[discovery->count++] = rail;
	sort(discovery);
}

/* Ranks on a node start at different ones of their fastest and nearest rails. */
static void spread(struct braid_discovery *discovery, unsigned local_rank)
{
	struct braid_rail *rails = discovery->found;
	unsigned count = 0;

	while (count < discovery->count && order_of(&rails[count]) == order_of(rails))
		count++;
	for (unsigned turns = count ? local_rank % count : 0; turns; turns--) {
		struct braid_rail first = rails[0];

		memmove(rails, rails + 1, (count - 1) * sizeof(first));
		rails[count - 1] = first;
	}
}

static void discover(struct braid_discovery *discovery)
{
	struct braid_rails *rails = discovery->rails;

	discovery->is_incomplete = !braid_discovery_begin(discovery);
	if (discovery->settings->links & BRAID_LINK_UD)
		braid_discover_devices(discovery);
	rails->lockable_bytes = rails->nic_count ? braid_host_lockable_bytes() : UINT64_MAX;
	for (unsigned i = 0; i < rails->nic_count; i++)
		rails->nics[i].lockable_bytes = rails->lockable_bytes / rails->nic_count;
	braid_measure_distances(discovery);
	sort(discovery);
	spread(discovery, braid_host_local_rank());
	if (discovery->settings->links & BRAID_LINK_UDP)
		braid_discover_interfaces(discovery);
	rails->has_interface_news = discovery->is_incomplete;
	braid_discovery_end(discovery);
}

static bool uses_network(const struct braid_settings *settings)
{
	return settings->links & (BRAID_LINK_UD | BRAID_LINK_UDP);
}

void braid_rails_survey(struct braid_rails *rails, const struct braid_settings *settings,
			const char *device, braid_omission_fn *note_omission)
{
	struct braid_discovery discovery = {.rails = rails,
					    .settings = settings,
					    .device = device,
					    .note_omission = note_omission,
					    .is_first = true};
	char text[INET6_ADDRSTRLEN];

	memset(rails, 0, sizeof(*rails));
	pthread_mutex_init(&rails->mutex, NULL);
	rails->settings = settings;
	rails->watch = -1;
	if (!uses_network(settings))
		return;
	discover(&discovery);
	for (unsigned i = 0; i < settings->rail_count; i++)
		rails->unmatched_patterns |= (uint32_t)!discovery.pattern_has_matched[i] << i;
	for (; rails->count < discovery.count; rails->count++) {
		struct braid_rail *rail = &rails->rails[rails->count];

		*rail = discovery.found[rails->count];
		rail->locator.rail = rails->count;
		if (rail->is_up)
			braid_info("rail %s: %s, MTU %u, distance %u\n", rail->name,
				   braid_ip_format(&rail->locator.ip, text), rail->locator.mtu,
				   rail->distance);
	}
}

void braid_rails_open(struct braid_rails *rails, const struct braid_settings *settings,
		      const char *device)
{
	/* The watch comes first, so that no change slips in after the survey. */
	int watch = uses_network(settings) ? braid_netdev_watch() : -1;

	braid_rails_survey(rails, settings, device, NULL);
	rails->watch = watch;
	if (!rails->nic_count)
		return;
	rails->helpers = braid_helpers_open();
	for (unsigned i = 0; i < rails->nic_count; i++)
		rails->nics[i].helpers = rails->helpers;
	braid_host_raise_lock_limit();
	/* Before Linux 5.13 a fork could move a registered page from under the NIC. */
	if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init())
		braid_warn("memory was registered before braid started: fork() is not safe\n");
}

void braid_rails_warn_of_unmatched(const struct braid_rails *rails)
{
	const struct braid_settings *settings = rails->settings;
	uint32_t rank = braid_identity().rank;

	/* One list of exclusions may well serve unlike hosts, so a job hears of that only once. */
	if (settings->rails_are_excluded && rank && rank != BRAID_NO_RANK)
		return;
	for (unsigned i = 0; i < settings->rail_count; i++)
		if (rails->unmatched_patterns >> i & 1)
			braid_notice("FI_BRAID_RAILS names %s, which matches no rail of this host",
				     settings->rails[i].text);
}

void braid_rails_close(struct braid_rails *rails)
{
	pthread_mutex_destroy(&rails->mutex);
	braid_netdev_unwatch(rails->watch);
	braid_helpers_close(rails->helpers);
	for (unsigned i = 0; i < rails->nic_count; i++)
		braid_nic_close(&rails->nics[i]);
}
