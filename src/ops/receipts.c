/*
 * Receipts, which tell a sender that its eager messages have arrived. They arrive in order, so a
 * count is enough, and it fits in the envelope of the next message back.
 *
 * On UDP a packet of its own costs as much as that message, so a receipt may be deferred until the
 * next poll. If the application goes off to compute instead, the sender waits for our progress
 * thread. An account of the time that was won and lost so decides whether deferring is worth it.
 */
#include "base/host.h"
#include "ops/state.h"

#define PACKET_NS (3 * (int64_t)BRAID_US)
#define ACCOUNT_MAX_NS (4 * (int64_t)BRAID_MS)
/*
 * Credited for each receipt that was not deferred, so that deferring is tried again at a bounded
 * cost.
 */
#define INTEREST_NS (PACKET_NS / 8)

static void book(struct braid_engine *engine, int64_t gain_ns)
{
	int64_t account_ns = engine->receipt_account_ns + gain_ns;

	engine->receipt_account_ns = account_ns > ACCOUNT_MAX_NS    ? ACCOUNT_MAX_NS
				     : account_ns < -ACCOUNT_MAX_NS ? -ACCOUNT_MAX_NS
								    : account_ns;
}

void braid_receipt_owe(struct braid_peer *peer)
{
	struct braid_engine *engine = braid_engine_of(peer);
	struct braid_attention *attention = braid_hub_local(&engine->hub)->attention;

	peer->receipts_owed++;
	braid_peer_make_pending(peer);
	braid_ask_for_promptness(attention);
	if (!braid_channel_uses_syscalls(&peer->channel) ||
	    !atomic_load_explicit(&attention->is_prompt, memory_order_relaxed))
		return;
	if (engine->receipt_account_ns <= 0) {
		book(engine, INTEREST_NS);
		return;
	}
	peer->has_deferred_receipts = true;
	engine->deferred_at_poll = braid_hub_poll_count(&engine->hub);
	engine->deferred_at_ns =
		engine->deferred_at_ns ? engine->deferred_at_ns : braid_host_now_ns();
}

bool braid_receipts_are_due(const struct braid_peer *peer)
{
	const struct braid_engine *engine = braid_engine_of(peer);

	return peer->receipts_owed &&
	       !(peer->has_deferred_receipts &&
		 engine->deferred_at_poll == braid_hub_poll_count(&engine->hub));
}

uint16_t braid_receipts_hand_over(struct braid_peer *peer, bool has_found_a_ride)
{
	struct braid_engine *engine = braid_engine_of(peer);
	uint16_t count = braid_min(peer->receipts_owed, UINT16_MAX);

	if (peer->has_deferred_receipts && has_found_a_ride)
		book(engine, PACKET_NS);
	if (engine->deferred_at_ns)
		book(engine, (int64_t)(engine->deferred_at_ns - braid_host_now_ns()));
	engine->deferred_at_ns = 0;
	peer->has_deferred_receipts = false;
	peer->receipts_owed -= count;
	return count;
}

void braid_receipts_take(struct braid_peer *peer, uint64_t count)
{
	struct braid_send *send;

	for (; count && (send = braid_list_first(&peer->unconfirmed, struct braid_send, link));
	     count--)
		braid_send_finish(send, 0, NULL);
	if (count)
		braid_reject_frame(peer);
}
