/*
 * Receipts, which tell a sender that its eager messages have arrived. They arrive in order, so a
 * count is enough, and it fits in the envelope of the next message back.
 *
 * On UDP a packet of its own costs as much as that message, so a receipt may be deferred until the
 * next poll. If the application goes off to compute instead, the sender waits for our progress
 * thread. An account of the time that was won and lost so decides whether deferring is worth it.
 */
#include "base/host.h"
#include "send/internal.h"

#define PACKET_NS (3 * (int64_t)BRAID_US)
#define ACCOUNT_MAX_NS (4 * (int64_t)BRAID_MS)
/*
 * Credited for each receipt that was not deferred, so that deferring is tried again at a bounded
 * cost.
 */
#define INTEREST_NS (PACKET_NS / 8)

static void book(struct braid_sender *sender, int64_t gain_ns)
{
	int64_t account_ns = sender->receipt_account_ns + gain_ns;

	sender->receipt_account_ns = account_ns > ACCOUNT_MAX_NS    ? ACCOUNT_MAX_NS
				     : account_ns < -ACCOUNT_MAX_NS ? -ACCOUNT_MAX_NS
								    : account_ns;
}

void braid_receipt_owe(struct braid_outbox *outbox)
{
	struct braid_sender *sender = braid_outbox_sender(outbox);
	struct braid_attention *attention = braid_hub_local(&sender->hub)->attention;

	outbox->receipts_owed++;
	braid_outbox_make_pending(outbox);
	braid_ask_for_promptness(attention);
	if (!braid_channel_uses_syscalls(&outbox->channel) ||
	    !atomic_load_explicit(&attention->is_prompt, memory_order_relaxed))
		return;
	if (sender->receipt_account_ns <= 0) {
		book(sender, INTEREST_NS);
		return;
	}
	outbox->has_deferred_receipts = true;
	sender->deferred_at_poll = braid_hub_poll_count(&sender->hub);
	sender->deferred_at_ns =
		sender->deferred_at_ns ? sender->deferred_at_ns : braid_host_now_ns();
}

bool braid_receipts_are_due(const struct braid_outbox *outbox)
{
	const struct braid_sender *sender = braid_outbox_sender(outbox);

	return outbox->receipts_owed &&
	       !(outbox->has_deferred_receipts &&
		 sender->deferred_at_poll == braid_hub_poll_count(&sender->hub));
}

uint16_t braid_receipts_hand_over(struct braid_outbox *outbox, bool has_found_a_ride)
{
	struct braid_sender *sender = braid_outbox_sender(outbox);
	uint16_t count = braid_min(outbox->receipts_owed, UINT16_MAX);

	if (outbox->has_deferred_receipts && has_found_a_ride)
		book(sender, PACKET_NS);
	if (sender->deferred_at_ns)
		book(sender, (int64_t)(sender->deferred_at_ns - braid_host_now_ns()));
	sender->deferred_at_ns = 0;
	outbox->has_deferred_receipts = false;
	outbox->receipts_owed -= count;
	return count;
}

void braid_receipts_take(struct braid_outbox *outbox, uint64_t count)
{
	struct braid_send *send;

	for (; count && (send = braid_list_first(&outbox->unconfirmed, struct braid_send, link));
	     count--)
		braid_send_finish(braid_send_request(send), 0, NULL);
	if (count)
		braid_channel_reject_frame(&outbox->channel);
}
