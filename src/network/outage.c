/* Follows this host's rails as they go down and come up, and tells the user of each change. */
#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "channel/remote.h"

/* A rail may print this many lines at once, and then one in each interval. */
#define LINE_BURST 10
#define LINE_INTERVAL_NS (60 * BRAID_SECOND)
/* One cable fails for many peers at about the same time. */
#define ONE_EVENT_NS (10 * BRAID_SECOND)

static BRAID_PRINTF(3) bool print(struct braid_hub *hub, unsigned rail, const char *format, ...)
{
	struct braid_rail_log *log = &hub->rail_logs[rail];
	uint64_t paid_until_ns = braid_max(log->paid_until_ns, hub->now_ns) + LINE_INTERVAL_NS;
	char text[BRAID_TEXT_SIZE];
	va_list arguments;

	if (paid_until_ns > hub->now_ns + LINE_BURST * LINE_INTERVAL_NS)
		return false;
	log->paid_until_ns = paid_until_ns;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	braid_notice("rail %s of %s %s%s", hub->rails->rails[rail].name, hub->self.host, text,
		     paid_until_ns > hub->now_ns + (LINE_BURST - 1) * LINE_INTERVAL_NS
			     ? "; it is flapping, so only one change a minute is printed"
			     : "");
	return true;
}

bool braid_outage_report_lane(const struct braid_lane *lane)
{
	struct braid_hub *hub = lane->remote->hub;
	struct braid_rail_log *log = &hub->rail_logs[lane->path.pair.rail];
	bool is_live = braid_lane_is_live(lane);
	char peer[BRAID_TEXT_SIZE] = "";

	if (!is_live && log->lost_peer_at_ns && hub->now_ns - log->lost_peer_at_ns < ONE_EVENT_NS)
		return false;
	log->lost_peer_at_ns = is_live ? 0 : hub->now_ns;
	braid_record_describe(lane->remote->channel->record, peer, sizeof(peer));
	return print(hub, lane->path.pair.rail,
		     is_live ? "reaches %s again" : "no longer reaches %s", peer);
}

static void reroute(struct braid_remote *remote, unsigned rail)
{
	if (remote->return_path.pair.rail == rail)
		remote->return_path.route.carrier = NULL;
	if (braid_channel_has_ended(remote->channel)) {
		braid_each_lane (lane, remote)
			if (lane->path.pair.rail == rail)
				lane->path.route.carrier = NULL;
		return;
	}
	braid_each_lane (lane, remote)
		if (lane->path.pair.rail == rail)
			braid_lane_kill(lane);
	braid_search_review(remote);
}

static void follow(struct braid_hub *hub, const struct braid_rail *rail)
{
	unsigned index = rail->locator.rail;
	struct braid_rail_log *log = &hub->rail_logs[index];
	struct braid_carrier *carrier = hub->by_rail[index];

	if (!rail->is_up && log->was_up)
		print(hub, index, "is down: %s", rail->problem);
	else if (rail->is_up)
		print(hub, index, log->was_up ? "has changed its GID, LID or partition" : "is up");
	log->was_up = rail->is_up;
	log->revision = rail->revision;
	if (rail->is_up && !carrier) {
		braid_hub_open_rail(hub, rail);
	} else if (rail->is_up && carrier->ops->follow_rail) {
		carrier->ops->follow_rail(carrier);
		braid_hub_note_locator(hub, &carrier->locator);
	}
	braid_list_each (struct braid_channel, channel, &hub->channels, link)
		if (channel->remote)
			reroute(channel->remote, index);
}

void braid_outage_tend(struct braid_hub *hub)
{
	braid_rails_tend(hub->rails, hub->host_now_ns);
	for (unsigned i = 0; i < hub->rails->count; i++) {
		const struct braid_rail *rail = &hub->rails->rails[i];
		struct braid_carrier *carrier = hub->by_rail[i];

		if (hub->rail_logs[i].revision != rail->revision)
			follow(hub, rail);
		if (carrier && carrier->is_broken && rail->is_up)
			carrier->ops->repair(carrier);
	}
}
