/*
 * Reads acks: releases frames, finds lost ones and sizes the congestion window.
 *
 * A frame is lost only when the peer has seen a later datagram of the same lane. Time alone never
 * causes a resend, so a slow peer costs nothing but probes.
 */
#include "channel/remote.h"

#define FIRST_CONGESTION_WINDOW 16
#define CONGESTION_WINDOW_MIN 4
/* Datagrams that may overtake a frame before it counts as lost. */
#define REORDER_TOLERANCE 3

/* The serial is kept, since the peer still echoes the last one that it saw on this lane. */
void braid_congestion_restart(struct braid_congestion *congestion)
{
	*congestion = (struct braid_congestion){.serial = congestion->serial,
						.recovery_serial = congestion->serial,
						.window = FIRST_CONGESTION_WINDOW,
						.slow_start_limit = BRAID_WINDOW_MAX};
}

static void set_state(struct braid_remote *remote, struct braid_frame *frame,
		      enum braid_frame_state state)
{
	struct braid_congestion *congestion = &remote->lanes[frame->lane]->congestion;

	congestion->datagram_count -= frame->state == BRAID_FRAME_ON_DATAGRAM;
	congestion->rc_count -= frame->state == BRAID_FRAME_ON_RC;
	remote->out.lost_count += (state == BRAID_FRAME_LOST) - (frame->state == BRAID_FRAME_LOST);
	frame->state = state;
}

static void grow_window(struct braid_congestion *congestion, bool has_more)
{
	/* A window that was not full has proved nothing. */
	if (!congestion->was_limited)
		return;
	if (congestion->window < congestion->slow_start_limit ||
	    ++congestion->growth_credit >= congestion->window) {
		congestion->growth_credit = 0;
		congestion->window += congestion->window < BRAID_WINDOW_MAX;
	}
	congestion->was_limited = congestion->datagram_count || has_more;
}

static void shrink_window(struct braid_congestion *congestion, uint32_t lost_serial)
{
	if (!braid_is_before(congestion->recovery_serial, lost_serial) &&
	    !braid_is_before(congestion->serial, congestion->recovery_serial))
		return;
	congestion->recovery_serial = congestion->serial;
	congestion->window = braid_max(congestion->window / 2, CONGESTION_WINDOW_MIN);
	congestion->slow_start_limit = congestion->window;
	congestion->growth_credit = 0;
}

/*
 * A frame that is acked behind a gap shows a loss, and so must not grow its lane's window, unless
 * the gap is on another lane.
 */
BRAID_INLINE void note_received(struct braid_remote *remote, struct braid_frame *frame,
				bool may_grow)
{
	struct braid_lane *lane = remote->lanes[frame->lane];
	enum braid_frame_state state = frame->state;

	/* RC has a branch of its own, so that the compiler drops what the other states need. */
	if (state == BRAID_FRAME_ON_RC) {
		set_state(remote, frame, BRAID_FRAME_SACKED);
		lane->health.has_progressed = true;
		return;
	}
	set_state(remote, frame, BRAID_FRAME_SACKED);
	if (state != BRAID_FRAME_ON_DATAGRAM)
		return;
	lane->health.has_progressed = true;
	lane->pace.fresh_bytes += frame->lent.iov_len;
	if (may_grow)
		grow_window(&lane->congestion, remote->out.unsent);
}

bool braid_remote_take_ack(struct braid_remote *remote, const struct braid_header *header)
{
	struct braid_outbound *out = &remote->out;
	uint32_t count = header->ack - out->acked;

	if (unlikely(count > out->sent - out->acked))
		return false;
	out->peer_window = braid_min(braid_max(header->window, 1), BRAID_WINDOW_MAX);
	if (count) {
		for (out->acked = header->ack; count; count--) {
			struct braid_frame *frame = out->oldest;

			note_received(remote, frame, true);
			out->oldest = frame->next;
			braid_frame_free(remote->hub, frame);
		}
		remote->timer.has_progressed = true;
		if (remote->stripes_frames)
			braid_spread_note_acks(remote);
	}
	if (out->unsent || out->lost_count)
		braid_remote_make_ready(remote);
	return true;
}

/* The serial of each lane's last datagram that would have arrived by now. */
static bool find_horizons(struct braid_remote *remote, const struct braid_echoes *echoes,
			  uint32_t horizons[BRAID_LANE_MAX])
{
	bool answers_probe = false;

	braid_each_lane (lane, remote) {
		struct braid_congestion *congestion = &lane->congestion;
		uint32_t echo = braid_widen_echo(congestion, echoes->serials[lane->index]);

		horizons[lane->index] = echo - REORDER_TOLERANCE;
		/*
		 * A probe follows a silence, so a datagram before it that is still missing is lost,
		 * not late.
		 */
		if (!congestion->is_probing || braid_is_before(echo, congestion->probe_serial))
			continue;
		if (braid_is_before(horizons[lane->index], congestion->probe_serial))
			horizons[lane->index] = congestion->probe_serial;
		congestion->is_probing = false;
		answers_probe = true;
	}
	return answers_probe;
}

void braid_remote_take_report(struct braid_remote *remote, const char *body, size_t size)
{
	const char *bitmap = body + sizeof(struct braid_echoes);
	uint32_t horizons[BRAID_LANE_MAX] = {0};
	struct braid_echoes echoes;
	size_t at = 0;

	memcpy(&echoes, body, sizeof(echoes));
	size -= sizeof(echoes);
	braid_timer_take_echoes(remote, &echoes);
	if (!find_horizons(remote, &echoes, horizons) && !size)
		return;
	for (struct braid_frame *frame = remote->out.oldest; frame != remote->out.unsent;
	     frame = frame->next, at++) {
		if (at / 8 < size && bitmap[at / 8] >> at % 8 & 1) {
			remote->timer.has_progressed |= frame->state != BRAID_FRAME_SACKED;
			note_received(remote, frame, frame->lane != remote->out.oldest->lane);
		} else if (frame->state == BRAID_FRAME_ON_DATAGRAM &&
			   !braid_is_before(horizons[frame->lane], frame->serial)) {
			set_state(remote, frame, BRAID_FRAME_LOST);
			shrink_window(&remote->lanes[frame->lane]->congestion, frame->serial);
		}
	}
	if (remote->stripes_frames)
		braid_spread_note_acks(remote);
	braid_remote_make_ready(remote);
}

void braid_lane_declare_lost(struct braid_lane *lane, enum braid_frame_state state)
{
	struct braid_remote *remote = lane->remote;

	for (struct braid_frame *frame = remote->out.oldest; frame != remote->out.unsent;
	     frame = frame->next)
		if (frame->state == state && frame->lane == lane->index)
			set_state(remote, frame, BRAID_FRAME_LOST);
	braid_remote_make_ready(remote);
}
