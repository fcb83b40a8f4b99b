/* Notes what an engine waits for, and on which peer. */
#include "engine/internal.h"

static void note_waits(const struct braid_bindings *bound, struct braid_noted_peer peer,
		       const struct braid_waits *waits, struct braid_account *account)
{
	for (unsigned i = 0; i < waits->count; i++) {
		struct braid_note note = {.kind = BRAID_NOTE_WAIT,
					  .wait = {peer, waits->queues[i]}};

		if (bound->explain && note.wait.wait.is_tagged)
			bound->explain(&note.wait.wait);
		braid_account_add(account, note);
	}
}

static struct braid_waits waits_on(struct braid_peer *peer)
{
	struct braid_waits waits = {0};

	braid_inbox_list_waits(braid_peer_inbox(peer), &waits);
	braid_outbox_list_waits(braid_peer_outbox(peer), &waits);
	braid_waits_add(&waits,
			(struct braid_wait){.kind = BRAID_AWAITS_ACCESS,
					    .count = braid_partner_access_count(&peer->partner)});
	return waits;
}

static bool is_held_up(const struct braid_waits *waits)
{
	for (unsigned i = 0; i < waits->count; i++)
		if (waits->queues[i].kind != BRAID_IS_UNRECEIVED)
			return true;
	return false;
}

unsigned braid_engine_note_waits(struct braid_engine *engine, unsigned peer_max,
				 struct braid_account *account)
{
	struct braid_waits waits = {0};
	unsigned count = 0;

	braid_matcher_list_waits(engine->bound->matcher, &waits);
	note_waits(engine->bound,
		   (struct braid_noted_peer){.rank = BRAID_NO_RANK, .is_anyone = true}, &waits,
		   account);
	/* Peers that are waited for go before those that have merely sent early. */
	for (int wants_held_up = 1; wants_held_up >= 0; wants_held_up--) {
		braid_each_channel (channel, braid_engine_hub(engine)) {
			struct braid_peer *peer = braid_peer_of(channel);

			waits = waits_on(peer);

			bool is_busy = waits.count || braid_channel_unread(channel);
			if (braid_channel_is_aside(channel) || is_held_up(&waits) != wants_held_up)
				continue;
			count += is_busy;
			if (count > peer_max)
				continue;
			note_waits(braid_peer_bindings(peer),
				   braid_record_note(braid_channel_record(channel)), &waits,
				   account);
			braid_channel_note_lanes(channel, !is_busy, account);
		}
	}
	return count - braid_min(count, peer_max);
}
