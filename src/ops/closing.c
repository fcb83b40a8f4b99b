/*
 * What a closing endpoint still owes its peers, and which of them to give up. A live peer is waited
 * for however late its application is. Its provider takes our frames meanwhile, and that shows that
 * it lives.
 */
#include "ops/closing.h"

#include "base/log.h"
#include "ops/state.h"

#define PATIENCE_NS (20 * BRAID_SECOND)
#define PROBES_PER_PATIENCE 20

/* Two peers that close with unmatched sends to each other would otherwise both wait. */
void braid_engine_start_closing(struct braid_engine *engine)
{
	engine->is_closing = true;
	braid_each_peer (peer, engine)
		braid_messages_drop(peer, true);
}

static bool has_work(const struct braid_peer *peer)
{
	return braid_channel_undelivered(&peer->channel) || peer->access_count ||
	       braid_peer_has_transfers(peer);
}

/* Sends that await a match do not count: they have not completed, so they may be cancelled. */
static bool has_work_as_connection(const struct braid_peer *peer)
{
	return !braid_channel_has_ended(&peer->channel) &&
	       (braid_channel_unread(&peer->channel) || peer->outbox_count || peer->access_count ||
		peer->receipts_owed || !braid_list_is_empty(&peer->replies));
}

bool braid_closing_has_work(const struct braid_closing *closing)
{
	if (closing->only_peer)
		return has_work_as_connection(closing->only_peer);
	braid_each_peer (peer, closing->engine)
		if (has_work(peer))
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
	braid_each_peer (peer, engine) {
		uint32_t taken = braid_channel_taken(&peer->channel);

		if (taken != peer->taken_when_watched || !owes_us_a_sign(&peer->channel))
			peer->silent_since_ns = 0;
		else if (!peer->silent_since_ns)
			peer->silent_since_ns = braid_hub_now_ns(&engine->hub);
		peer->taken_when_watched = taken;
	}
}

static void give_up(struct braid_peer *peer, uint64_t waited_ns)
{
	braid_channel_fail(
		&peer->channel,
		"took nothing for %.1f s while %s was closing; messages to it may be lost",
		(double)waited_ns / BRAID_SECOND,
		braid_hub_self(braid_channel_hub(&peer->channel))->host);
}

static void explain_wait(struct braid_closing *closing, const struct braid_peer *peer)
{
	char name[BRAID_TEXT_SIZE] = "";

	if (closing->has_explained)
		return;
	closing->has_explained = true;
	braid_record_describe(braid_channel_record(&peer->channel), name, sizeof(name));
	braid_notice("%s is closing, and waits until %s receives what was sent to it, or ends",
		     braid_hub_self(braid_channel_hub(&peer->channel))->host, name);
}

static bool will_never_receive(const struct braid_closing *closing, const struct braid_peer *peer)
{
	return peer->is_closing ||
	       (!peer->outbox_count &&
		closing->is_in_this_process(braid_channel_record(&peer->channel)->id));
}

static void review(struct braid_closing *closing, struct braid_peer *peer, bool may_probe)
{
	const struct braid_hub *hub = braid_channel_hub(&peer->channel);
	uint64_t waited_ns = braid_hub_now_ns(hub) - closing->started_at_ns;
	bool is_overdue = waited_ns >= patience_of(hub) && !peer->silent_since_ns;

	if (peer->silent_since_ns &&
	    braid_hub_now_ns(hub) - peer->silent_since_ns >= patience_of(hub))
		give_up(peer, braid_hub_now_ns(hub) - peer->silent_since_ns);
	else if (is_overdue && will_never_receive(closing, peer))
		give_up(peer, waited_ns);
	else if (is_overdue)
		explain_wait(closing, peer);
	if (may_probe && braid_channel_state(&peer->channel) == BRAID_CHANNEL_OPEN &&
	    !braid_channel_unread(&peer->channel))
		braid_queue_reply(peer, (struct braid_reply){.kind = BRAID_CLOSING});
}

void braid_closing_review(struct braid_closing *closing)
{
	const struct braid_hub *hub = &closing->engine->hub;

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
	braid_each_peer (peer, closing->engine)
		if (has_work(peer))
			review(closing, peer, may_probe);
}
