/*
 * What a closing endpoint still owes its peers, and which of them to give up. A live peer is waited
 * for however late its application is. Its provider takes our frames meanwhile, and that shows that
 * it lives.
 */
#include "engine/closing.h"

#include "base/log.h"
#include "engine/internal.h"

#define PATIENCE_NS (20 * BRAID_SECOND)
#define PROBES_PER_PATIENCE 20

static void refuse_messages(struct braid_engine *engine)
{
	braid_receiver_set_closed(braid_accessor_receiver(&engine->accessor), true);
	braid_each_channel (channel, braid_engine_hub(engine))
		braid_inbox_drop_messages(braid_inbox_of(channel), true);
}

/* Two peers that close with unmatched sends to each other would otherwise both wait. */
void braid_engine_start_closing(struct braid_engine *engine)
{
	engine->is_closing = true;
	refuse_messages(engine);
}

void braid_engine_stop_receiving(struct braid_engine *engine)
{
	braid_matcher_discard(engine->bound->matcher);
	braid_each_channel (channel, braid_engine_hub(engine))
		braid_inbox_fail_posted(braid_inbox_of(channel), BRAID_DISCARDED, NULL);
	refuse_messages(engine);
}

void braid_engine_start_receiving(struct braid_engine *engine)
{
	braid_receiver_set_closed(braid_accessor_receiver(&engine->accessor), false);
}

bool braid_engine_is_receiving(struct braid_engine *engine)
{
	braid_each_channel (channel, braid_engine_hub(engine))
		if (braid_inbox_is_receiving(braid_inbox_of(channel)))
			return true;
	return false;
}

static bool has_work(struct braid_channel *channel)
{
	return !braid_channel_is_aside(channel) &&
	       (braid_channel_undelivered(channel) || braid_peer_has_work(braid_peer_of(channel)));
}

/* Sends that await a match do not count: they have not completed, so they may be cancelled. */
static bool has_work_as_connection(struct braid_peer *peer)
{
	const struct braid_channel *channel = braid_peer_channel(peer);

	return !braid_channel_has_ended(channel) &&
	       (braid_channel_unread(channel) || braid_outbox_has_queued(braid_peer_outbox(peer)) ||
		braid_outbox_owes_replies(braid_peer_outbox(peer)) ||
		braid_partner_access_count(&peer->partner));
}

bool braid_closing_has_work(const struct braid_closing *closing)
{
	if (closing->only_peer)
		return has_work_as_connection(closing->only_peer);
	braid_each_channel (channel, braid_engine_hub(closing->engine))
		if (has_work(channel))
			return true;
	return false;
}

static uint64_t patience_of(const struct braid_hub *hub)
{
	return braid_min(braid_hub_local(hub)->settings->timeout_ns, PATIENCE_NS);
}

/* A rank that has not started is not silent: the wait for it ends at FI_BRAID_TIMEOUT. */
static bool owes_us_a_sign(const struct braid_channel *channel)
{
	return braid_channel_unread(channel) ||
	       (braid_channel_state(channel) == BRAID_CHANNEL_CONNECTING &&
		(braid_channel_record(channel)->id ||
		 braid_channel_record(channel)->has_bootstrap));
}

void braid_engine_watch_peers(struct braid_engine *engine)
{
	braid_each_channel (channel, braid_engine_hub(engine)) {
		struct braid_peer *peer = braid_peer_of(channel);
		uint32_t taken = braid_channel_taken(channel);

		if (taken != peer->taken_when_watched || !owes_us_a_sign(channel))
			peer->silent_since_ns = 0;
		else if (!peer->silent_since_ns)
			peer->silent_since_ns = braid_hub_now_ns(braid_engine_hub(engine));
		peer->taken_when_watched = taken;
	}
}

static void give_up(struct braid_peer *peer, uint64_t waited_ns)
{
	braid_channel_fail(
		braid_peer_channel(peer),
		"took nothing for %.1f s while %s was closing; messages to it may be lost",
		(double)waited_ns / BRAID_SECOND,
		braid_hub_self(braid_channel_hub(braid_peer_channel(peer)))->host);
}

static void explain_wait(struct braid_closing *closing, struct braid_peer *peer)
{
	char name[BRAID_TEXT_SIZE] = "";

	if (closing->has_explained)
		return;
	closing->has_explained = true;
	braid_record_describe(braid_channel_record(braid_peer_channel(peer)), name, sizeof(name));
	braid_notice("%s is closing, and waits until %s receives what was sent to it, or ends",
		     braid_hub_self(braid_channel_hub(braid_peer_channel(peer)))->host, name);
}

static bool will_never_receive(const struct braid_closing *closing, struct braid_peer *peer)
{
	return peer->is_closing ||
	       (!braid_outbox_has_queued(braid_peer_outbox(peer)) &&
		closing->is_in_this_process(braid_channel_record(braid_peer_channel(peer))->id));
}

static void review(struct braid_closing *closing, struct braid_peer *peer, bool may_probe)
{
	const struct braid_hub *hub = braid_channel_hub(braid_peer_channel(peer));
	uint64_t waited_ns = braid_hub_now_ns(hub) - closing->started_at_ns;
	bool is_overdue = waited_ns >= patience_of(hub) && !peer->silent_since_ns;

	if (peer->silent_since_ns &&
	    braid_hub_now_ns(hub) - peer->silent_since_ns >= patience_of(hub))
		give_up(peer, braid_hub_now_ns(hub) - peer->silent_since_ns);
	else if (is_overdue && will_never_receive(closing, peer))
		give_up(peer, waited_ns);
	else if (is_overdue)
		explain_wait(closing, peer);
	if (may_probe && braid_channel_state(braid_peer_channel(peer)) == BRAID_CHANNEL_OPEN &&
	    !braid_channel_unread(braid_peer_channel(peer)))
		braid_outbox_reply(braid_peer_outbox(peer),
				   (struct braid_reply){.kind = BRAID_CLOSING});
}

void braid_closing_review(struct braid_closing *closing)
{
	const struct braid_hub *hub = braid_engine_hub(closing->engine);

	if (!closing->started_at_ns)
		closing->started_at_ns = closing->probed_at_ns = braid_hub_now_ns(hub);

	bool may_probe = braid_hub_now_ns(hub) - closing->probed_at_ns >=
			 patience_of(hub) / PROBES_PER_PATIENCE;
	if (may_probe)
		closing->probed_at_ns = braid_hub_now_ns(hub);
	if (closing->only_peer) {
		review(closing, closing->only_peer, may_probe);
		return;
	}
	braid_each_channel (channel, hub)
		if (has_work(channel))
			review(closing, braid_peer_of(channel), may_probe);
}
