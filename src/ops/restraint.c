/*
 * Flow control for unexpected messages. A link is never left undrained, since the awaited message
 * may be behind a flood. Instead, senders are slowed when many messages lie here, and keep their
 * payloads when many bytes do. They are never stopped: a legal program may want the last one first.
 */
#include "ops/state.h"

/* Half of the promised bound. The rest is for what is under way until senders hear of it. */
#define PAUSE_ABOVE_BYTES (32 * BRAID_MIB)
#define SOURCES_UP_TO_BYTES (PAUSE_ABOVE_BYTES + 2 * BRAID_MIB)
#define SLOW_ABOVE_COUNT (256 * BRAID_KIB)
#define TRICKLE_PER_MS 64
#define TRICKLE_BURST 1024

static void tell(struct braid_peer *peer, enum braid_restraint restraint)
{
	if (peer->its_restraint != restraint)
		braid_queue_reply(
			peer, (struct braid_reply){.kind = BRAID_RESTRAIN, .length = restraint});
	peer->its_restraint = restraint;
}

/* Each sender on the network may have one more message under way. */
static size_t pause_mark(const struct braid_engine *engine)
{
	return PAUSE_ABOVE_BYTES -
	       braid_min(engine->hub.sender_count * BRAID_EAGER_MAX / 2, PAUSE_ABOVE_BYTES / 2);
}

void braid_restrain(struct braid_peer *peer)
{
	struct braid_engine *engine = braid_engine_of(peer);
	enum braid_restraint needed = engine->unexpected_bytes > pause_mark(engine) ? BRAID_PAUSED
				      : engine->unexpected_count > SLOW_ABOVE_COUNT ? BRAID_SLOWED
										    : BRAID_FREE;

	if (likely(needed <= peer->its_restraint))
		return;
	tell(peer, needed);
	if (needed <= engine->restraint)
		return;
	/* Waiting for each to send one more would let a thousand senders pass the bound. */
	engine->restraint = needed;
	braid_each_peer (other, engine)
		if (other->message_count)
			tell(other, needed);
}

void braid_lift_restraints(struct braid_engine *engine)
{
	if (likely(!engine->restraint) || engine->unexpected_bytes > pause_mark(engine) / 2)
		return;

	enum braid_restraint left =
		engine->unexpected_count > SLOW_ABOVE_COUNT / 2 ? BRAID_SLOWED : BRAID_FREE;
	if (left == engine->restraint)
		return;
	engine->restraint = left;
	braid_each_peer (peer, engine)
		tell(peer, braid_min(peer->its_restraint, left));
}

bool braid_may_keep_source(const struct braid_engine *engine)
{
	return engine->unexpected_bytes < SOURCES_UP_TO_BYTES;
}

void braid_take_restraint(struct braid_peer *peer, enum braid_restraint restraint)
{
	peer->own_restraint = restraint;
	peer->allowance = 0;
}

bool braid_may_start_message(struct braid_peer *peer)
{
	uint16_t now_ms = peer->channel.hub->now_ns / BRAID_MS;
	unsigned earned = (uint16_t)(now_ms - peer->trickled_at_ms) * TRICKLE_PER_MS;

	peer->trickled_at_ms = now_ms;
	peer->trickle_count = braid_min(peer->trickle_count + earned, TRICKLE_BURST);
	return peer->trickle_count;
}
