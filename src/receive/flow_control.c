/*
 * Flow control for what a receiver has not asked for. A link is never left undrained, since the
 * awaited message may be behind a flood. Instead the receiver puts limits on its senders, and lifts
 * each limit at half of its mark. Senders are slowed but never stopped: a legal program may want
 * the last message first.
 */
#include "receive/internal.h"

/* Half of the promised bound. The rest is for what is under way until senders hear of it. */
#define PAUSE_ABOVE_BYTES (32 * BRAID_MIB)
#define EXPOSURES_UP_TO_BYTES (PAUSE_ABOVE_BYTES + 2 * BRAID_MIB)
#define SLOW_ABOVE_COUNT (256 * BRAID_KIB)
#define OVERRUN_ABOVE_COUNT (64 * BRAID_KIB)

static void tell(struct braid_inbox *inbox, unsigned flow_limits)
{
	if (inbox->flow_limits != flow_limits)
		braid_outbox_reply(
			&inbox->outbox,
			(struct braid_reply){.kind = BRAID_FLOW_CONTROL,
					     .ticket = braid_inbox_receiver(inbox)->flooder_count,
					     .length = flow_limits});
	inbox->flow_limits = flow_limits;
}

/* The limits whose marks, divided by `divisor`, are exceeded. */
static unsigned exceeded(struct braid_receiver *receiver, unsigned divisor)
{
	/* Each sender on the network may have one more message under way. */
	size_t sender_count = braid_hub_sender_count(braid_sender_hub(&receiver->sender));
	size_t pause_mark = PAUSE_ABOVE_BYTES -
			    braid_min(sender_count * BRAID_EAGER_MAX / 2, PAUSE_ABOVE_BYTES / 2);
	size_t bytes = receiver->unexpected_bytes * divisor;

	return (receiver->unexpected_count * divisor > SLOW_ABOVE_COUNT ? BRAID_SLOWED : 0) |
	       (bytes > pause_mark ? BRAID_PAUSED : 0) |
	       (bytes > 2 * pause_mark ? BRAID_THROTTLED : 0);
}

void braid_flow_control_tighten(struct braid_inbox *inbox)
{
	struct braid_receiver *receiver = braid_inbox_receiver(inbox);
	struct braid_hub *hub = braid_sender_hub(&receiver->sender);
	unsigned needed = exceeded(receiver, 1);

	if (likely(!(needed & ~inbox->flow_limits)))
		return;
	if (!(needed & ~receiver->flow_limits)) {
		receiver->flooder_count++;
		tell(inbox, inbox->flow_limits | needed);
		return;
	}
	/*
	 * All senders are told now. Waiting for each one's next message would let a thousand of
	 * them pass the bound.
	 */
	receiver->flow_limits |= needed;
	receiver->flooder_count = 0;
	braid_each_channel (channel, hub)
		receiver->flooder_count += braid_inbox_has_messages(braid_inbox_of(channel));
	braid_each_channel (channel, hub)
		if (braid_inbox_has_messages(braid_inbox_of(channel)))
			tell(braid_inbox_of(channel),
			     braid_inbox_of(channel)->flow_limits | needed);
}

void braid_flow_control_relax(struct braid_receiver *receiver)
{
	if (likely(!receiver->flow_limits) || !(receiver->flow_limits & ~exceeded(receiver, 2)))
		return;
	receiver->flow_limits &= exceeded(receiver, 2);
	braid_each_channel (channel, braid_sender_hub(&receiver->sender))
		tell(braid_inbox_of(channel), braid_inbox_of(channel)->flow_limits &
						      (receiver->flow_limits | BRAID_OVERRUN));
}

/* The application tells nobody when it reads, so each poll looks while the peer is limited. */
void braid_inbox_review_overrun(struct braid_inbox *inbox)
{
	const struct braid_bindings *bound = inbox->bound;
	size_t count = bound->count_unread ? bound->count_unread(bound) : 0;

	if (count > OVERRUN_ABOVE_COUNT)
		tell(inbox, inbox->flow_limits | BRAID_OVERRUN);
	else if (count <= OVERRUN_ABOVE_COUNT / 2)
		tell(inbox, inbox->flow_limits & ~BRAID_OVERRUN);
	braid_outbox_set_watched(&inbox->outbox, inbox->flow_limits & BRAID_OVERRUN);
}

bool braid_may_keep_exposure(const struct braid_receiver *receiver)
{
	return receiver->unexpected_bytes < EXPOSURES_UP_TO_BYTES;
}
