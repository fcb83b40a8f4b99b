/*
 * Flow control for what a receiver has not asked for. A link is never left undrained, since the
 * awaited message may be behind a flood. Instead the receiver puts limits on its senders, and lifts
 * each limit at half of its mark. Senders are slowed but never stopped: a legal program may want
 * the last message first.
 */
#include "ops/state.h"

/* Half of the promised bound. The rest is for what is under way until senders hear of it. */
#define PAUSE_ABOVE_BYTES (32 * BRAID_MIB)
#define EXPOSURES_UP_TO_BYTES (PAUSE_ABOVE_BYTES + 2 * BRAID_MIB)
#define SLOW_ABOVE_COUNT (256 * BRAID_KIB)
#define OVERRUN_ABOVE_COUNT (64 * BRAID_KIB)

#define SLOWED_MESSAGE_NS (BRAID_MS / 64)
/* For all senders together: 4 MiB a second. */
#define THROTTLED_BYTE_NS 238
#define OVERRUN_ACCESS_NS (250 * BRAID_US)
/* A sender that was quiet may make up for this much time at once. */
#define BURST_NS (16 * BRAID_MS)

static void tell(struct braid_peer *peer, unsigned flow_limits)
{
	if (peer->its_flow_limits != flow_limits)
		braid_queue_reply(
			peer, (struct braid_reply){.kind = BRAID_FLOW_CONTROL,
						   .ticket = braid_engine_of(peer)->flooder_count,
						   .length = flow_limits});
	peer->its_flow_limits = flow_limits;
}

/* The limits whose marks, divided by `divisor`, are exceeded. */
static unsigned exceeded(const struct braid_engine *engine, unsigned divisor)
{
	/* Each sender on the network may have one more message under way. */
	size_t pause_mark = PAUSE_ABOVE_BYTES -
			    braid_min(braid_hub_sender_count(&engine->hub) * BRAID_EAGER_MAX / 2,
				      PAUSE_ABOVE_BYTES / 2);
	size_t bytes = engine->unexpected_bytes * divisor;

	return (engine->unexpected_count * divisor > SLOW_ABOVE_COUNT ? BRAID_SLOWED : 0) |
	       (bytes > pause_mark ? BRAID_PAUSED : 0) |
	       (bytes > 2 * pause_mark ? BRAID_THROTTLED : 0);
}

void braid_flow_control_tighten(struct braid_peer *peer)
{
	struct braid_engine *engine = braid_engine_of(peer);
	unsigned needed = exceeded(engine, 1);

	if (likely(!(needed & ~peer->its_flow_limits)))
		return;
	if (!(needed & ~engine->flow_limits)) {
		engine->flooder_count++;
		tell(peer, peer->its_flow_limits | needed);
		return;
	}
	/*
	 * All senders are told now. Waiting for each one's next message would let a thousand of
	 * them pass the bound.
	 */
	engine->flow_limits |= needed;
	engine->flooder_count = 0;
	braid_each_peer (other, engine)
		engine->flooder_count += other->message_count != 0;
	braid_each_peer (other, engine)
		if (other->message_count)
			tell(other, other->its_flow_limits | needed);
}

void braid_flow_control_relax(struct braid_engine *engine)
{
	if (likely(!engine->flow_limits) || !(engine->flow_limits & ~exceeded(engine, 2)))
		return;
	engine->flow_limits &= exceeded(engine, 2);
	braid_each_peer (peer, engine)
		tell(peer, peer->its_flow_limits & (engine->flow_limits | BRAID_OVERRUN));
}

void braid_flow_control_review_cq(struct braid_peer *peer)
{
	const struct braid_completions *queue = peer->bound->received;
	size_t count = queue ? queue->count : 0;

	if (count > OVERRUN_ABOVE_COUNT)
		tell(peer, peer->its_flow_limits | BRAID_OVERRUN);
	else if (count <= OVERRUN_ABOVE_COUNT / 2)
		tell(peer, peer->its_flow_limits & ~BRAID_OVERRUN);
}

bool braid_may_keep_exposure(const struct braid_engine *engine)
{
	return engine->unexpected_bytes < EXPOSURES_UP_TO_BYTES;
}

void braid_flow_control_take(struct braid_peer *peer, const struct braid_reply *reply)
{
	peer->own_flow_limits = reply->length;
	peer->flooder_count = braid_min(braid_max(reply->ticket, 1), UINT16_MAX);
	peer->send_budget = 0;
}

uint64_t braid_flow_control_cost_ns(const struct braid_send *send)
{
	const struct braid_peer *peer = send->peer;
	unsigned flow_limits = peer->own_flow_limits;

	if (!braid_is_message(send))
		return flow_limits & BRAID_OVERRUN && send->envelope.flags & BRAID_HAS_DATA
			       ? OVERRUN_ACCESS_NS
			       : 0;
	if (flow_limits & BRAID_THROTTLED && send->flags & FI_INJECT)
		return SLOWED_MESSAGE_NS +
		       send->buffer.length * THROTTLED_BYTE_NS * peer->flooder_count;
	return flow_limits & BRAID_SLOWED ? SLOWED_MESSAGE_NS : 0;
}

void braid_flow_control_pay(struct braid_peer *peer, uint64_t cost_ns)
{
	peer->paid_until_ns =
		braid_max(peer->paid_until_ns,
			  braid_hub_now_ns(braid_channel_hub(&peer->channel)) - BURST_NS) +
		cost_ns;
}
