/*
 * Makes a channel's remote. Most peers of a large job are idle most of the time, so an idle one's
 * remote is replaced by the few numbers that are needed to go on where it stopped.
 */
#include "channel/remote.h"

struct braid_dormant {
	uint32_t next_sequence, expected, serial, attempt_count;
	uint32_t round_trip_ns, deviation_ns;
	struct braid_echoes echoes;
	struct braid_pair pair;
	uint8_t told_revision, rc_failures;
	bool is_tx : 1, is_proven : 1, moves_bulk : 1, has_heard_near : 1;
};

static void wake(struct braid_remote *remote, const struct braid_dormant *dormant)
{
	struct braid_channel *channel = remote->channel;
	struct braid_lane *lane = &remote->first_lane;

	remote->out.acked = remote->out.sent = remote->out.queued = dormant->next_sequence;
	remote->in.expected = remote->in.first = dormant->expected;
	remote->in.echoes = dormant->echoes;
	remote->attempt_count = dormant->attempt_count;
	remote->timer.round_trip_ns = dormant->round_trip_ns;
	remote->timer.deviation_ns = dormant->deviation_ns;
	remote->search.told_revision = remote->search.round_revision = dormant->told_revision;
	remote->search.has_heard_near = dormant->has_heard_near;
	remote->moves_bulk = dormant->moves_bulk;
	remote->is_known = true;
	lane->congestion.serial = dormant->serial;
	if (braid_lane_open(remote, braid_pair_assess(remote, dormant->pair.rail,
						      dormant->pair.peer_rail))) {
		lane->health.is_proven = dormant->is_proven;
		lane->rc.failures = dormant->rc_failures;
	} else {
		braid_lanes_begin(remote);
	}
	if (dormant->is_tx && !braid_channel_has_ended(channel))
		channel->network_tx = remote;
}

struct braid_remote *braid_channel_remote(struct braid_channel *channel)
{
	struct braid_remote *remote = channel->remote;

	if (remote)
		return remote;
	remote = channel->remote = calloc(1, sizeof(*remote));
	if (!remote)
		return NULL;
	remote->channel = channel;
	remote->hub = channel->hub;
	remote->own_id = braid_channel_own_id(channel);
	remote->peer_id = braid_hub_mask(channel->hub, channel->record->id);
	/* Each direction starts at its sender's id, so no handshake need come before data. */
	remote->in.expected = remote->in.first = (uint32_t)braid_channel_key(channel);
	braid_list_init(&remote->ready_link);
	braid_list_init(&remote->transfers);
	braid_outbound_init(remote);
	braid_lanes_init(remote);
	if (channel->dormant)
		wake(remote, channel->dormant);
	free(channel->dormant);
	channel->dormant = NULL;
	channel->quiet_visits = 0;
	return remote;
}

static bool may_sleep(const struct braid_remote *remote)
{
	const struct braid_lane *lane = &remote->first_lane;

	return remote->is_known && remote->lane_count == 1 && braid_lane_is_live(lane) &&
	       !lane->rc.connection && remote->hub->now_ns >= lane->rc.cool_until_ns &&
	       !remote->out.oldest && !remote->in.early && !remote->in.owed_count &&
	       !remote->hub->is_leaving && braid_list_is_empty(&remote->transfers) &&
	       !braid_list_is_linked(&remote->ready_link) &&
	       !braid_list_is_linked(&remote->channel->active_link);
}

void braid_channel_try_sleeping(struct braid_channel *channel)
{
	struct braid_remote *remote = channel->remote;
	const struct braid_lane *lane = &remote->first_lane;

	if (!may_sleep(remote) || !(channel->dormant = malloc(sizeof(*channel->dormant))))
		return;
	*channel->dormant = (struct braid_dormant){.next_sequence = remote->out.queued,
						   .expected = remote->in.expected,
						   .serial = lane->congestion.serial,
						   .attempt_count = remote->attempt_count,
						   .round_trip_ns = remote->timer.round_trip_ns,
						   .deviation_ns = remote->timer.deviation_ns,
						   .echoes = remote->in.echoes,
						   .pair = lane->path.pair,
						   .told_revision = remote->search.told_revision,
						   .rc_failures = lane->rc.failures,
						   .is_tx = channel->network_tx,
						   .is_proven = lane->health.is_proven,
						   .moves_bulk = remote->moves_bulk,
						   .has_heard_near = remote->search.has_heard_near};
	channel->remote = channel->network_tx = NULL;
	free(remote);
}
