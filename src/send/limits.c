/*
 * Keeps to the limits that a peer's flow control has put on us. receive/flow_control.c sets them.
 */
#include "send/internal.h"

#define SLOWED_MESSAGE_NS (BRAID_MS / 64)
/* For all senders together: 4 MiB a second. */
#define THROTTLED_BYTE_NS 238
#define OVERRUN_ACCESS_NS (250 * BRAID_US)
/* A sender that was quiet may make up for this much time at once. */
#define BURST_NS (16 * BRAID_MS)

void braid_limits_take(struct braid_outbox *outbox, const struct braid_reply *reply)
{
	outbox->flow_limits = reply->length;
	outbox->flooder_count = braid_min(braid_max(reply->ticket, 1), UINT16_MAX);
	outbox->budget = 0;
}

uint64_t braid_limits_cost_ns(const struct braid_send *send)
{
	const struct braid_outbox *outbox = send->outbox;
	unsigned limits = outbox->flow_limits;

	if (!braid_send_is_message(send))
		return limits & BRAID_OVERRUN && send->envelope.flags & BRAID_HAS_DATA
			       ? OVERRUN_ACCESS_NS
			       : 0;
	if (limits & BRAID_THROTTLED && braid_send_has(send, BRAID_INJECT))
		return SLOWED_MESSAGE_NS +
		       braid_send_buffer(send)->length * THROTTLED_BYTE_NS * outbox->flooder_count;
	return limits & BRAID_SLOWED ? SLOWED_MESSAGE_NS : 0;
}

void braid_limits_pay(struct braid_outbox *outbox, uint64_t cost_ns)
{
	uint64_t now_ns = braid_hub_now_ns(braid_channel_hub(&outbox->channel));

	outbox->paid_until_ns = braid_max(outbox->paid_until_ns, now_ns - BURST_NS) + cost_ns;
}
