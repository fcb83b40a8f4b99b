/*
 * The end of a sequence space. A FIN carries our last ack, without which the peer would wait for
 * its timeout. No last packet can be made certain, so it is repeated a bounded number of times.
 */
#include "reliable/internal.h"

#define FIN_TRIES 10
#define FIN_INTERVAL_MAX_NS (100 * BRAID_MS)

static void say(struct braid_reliable *reliable, enum braid_packet_kind kind)
{
	struct braid_header header = {.kind = kind,
				      .flags = reliable->has_given_up ? BRAID_GAVE_UP : 0};

	braid_transmit_signal(reliable, braid_paths_return_route(&reliable->paths), header,
			      (struct iovec){0});
}

void braid_reliable_send_fin(struct braid_reliable *reliable)
{
	say(reliable, BRAID_PACKET_FIN);
}

void braid_fin_take(struct braid_reliable *reliable, const struct braid_header *header)
{
	bool is_fin = header->kind == BRAID_PACKET_FIN;

	if (header->kind != BRAID_PACKET_FIN_REPLY)
		say(reliable, is_fin ? BRAID_PACKET_FIN_REPLY : BRAID_PACKET_FIN);
	/* Any other packet shows only that the peer has not heard. */
	if (is_fin || header->kind == BRAID_PACKET_FIN_REPLY)
		reliable->fins_left = 0;
	if (is_fin)
		reliable->common->upcalls.peer_left(reliable->owner, header->flags & BRAID_GAVE_UP);
}

bool braid_fin_tick(struct braid_reliable *reliable)
{
	struct braid_timer *timer = &reliable->timer;
	uint64_t now_ns = braid_reliable_now_ns(reliable);

	if (reliable->fins_left && now_ns >= timer->deadline_ns && --reliable->fins_left) {
		braid_reliable_send_fin(reliable);
		timer->backoff++;
		timer->deadline_ns =
			now_ns + braid_min(braid_timer_delay_ns(reliable), FIN_INTERVAL_MAX_NS);
	}
	return reliable->fins_left;
}

void braid_reliable_start_leaving(struct braid_reliable *reliable)
{
	reliable->fins_left = FIN_TRIES + 1;
	reliable->timer.backoff = 0;
	reliable->timer.deadline_ns = 0;
	braid_fin_tick(reliable);
	braid_reliable_ask_for_ticks(reliable);
}
