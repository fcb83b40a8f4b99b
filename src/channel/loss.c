/*
 * Reads acks: releases frames, finds lost ones and sizes the congestion window.
 *
 * A frame is lost only when the peer has seen a later datagram. Time alone never causes a resend,
 * so a slow peer costs nothing but probes.
 */
#include "channel/remote.h"

#define CONGESTION_WINDOW_MIN 4
/* Datagrams that may overtake a frame before it counts as lost. */
#define REORDER_TOLERANCE 3

static void set_state(struct braid_outbound *out, struct braid_frame *frame,
		      enum braid_frame_state state)
{
	out->datagram_count -= frame->state == BRAID_FRAME_ON_DATAGRAM;
	out->lost_count += (state == BRAID_FRAME_LOST) - (frame->state == BRAID_FRAME_LOST);
	frame->state = state;
}

static void grow_window(struct braid_outbound *out, uint32_t acked_count)
{
	/* A window that was not full has proved nothing. */
	if (!out->was_limited)
		return;
	if (out->congestion_window < out->slow_start_limit) {
		out->congestion_window += acked_count;
	} else if ((out->growth_credit += acked_count) >= out->congestion_window) {
		out->growth_credit = 0;
		out->congestion_window++;
	}
	out->congestion_window = braid_min(out->congestion_window, BRAID_WINDOW_MAX);
	out->was_limited = out->datagram_count || out->unsent;
}

static void shrink_window(struct braid_outbound *out, uint32_t lost_serial)
{
	if (!braid_is_before(out->recovery_serial, lost_serial) &&
	    !braid_is_before(out->serial, out->recovery_serial))
		return;
	out->recovery_serial = out->serial;
	out->congestion_window = braid_max(out->congestion_window / 2, CONGESTION_WINDOW_MIN);
	out->slow_start_limit = out->congestion_window;
	out->growth_credit = 0;
}

bool braid_remote_take_ack(struct braid_remote *remote, const struct braid_header *header)
{
	struct braid_outbound *out = &remote->out;
	uint32_t count = header->ack - out->acked, datagram_count = out->datagram_count;

	if (unlikely(count > out->sent - out->acked))
		return false;
	out->peer_window = braid_min(braid_max(header->window, 1), BRAID_WINDOW_MAX);
	if (count) {
		for (out->acked = header->ack; count; count--) {
			struct braid_frame *frame = out->oldest;

			set_state(out, frame, BRAID_FRAME_HELD);
			out->oldest = frame->next;
			braid_frame_free(remote->hub, frame);
		}
		remote->timer.has_progressed = true;
		grow_window(out, datagram_count - out->datagram_count);
	}
	if (out->unsent || out->lost_count)
		braid_remote_make_ready(remote);
	return true;
}

void braid_remote_take_report(struct braid_remote *remote, const struct braid_header *header,
			      const char *bitmap, size_t size)
{
	struct braid_outbound *out = &remote->out;
	uint32_t echo = braid_remote_widen_echo(remote, header->serial);
	/* A probe follows a silence, by which time nothing before it is merely late. */
	bool answers_probe =
		remote->timer.is_probing && !braid_is_before(echo, remote->timer.probe_serial);
	size_t at = 0;

	braid_timer_note_answer(remote, echo);
	if (!size && !answers_probe)
		return;
	remote->timer.is_probing &= !answers_probe;
	for (struct braid_frame *frame = out->oldest; frame != out->unsent;
	     frame = frame->next, at++) {
		if (at / 8 < size && bitmap[at / 8] >> at % 8 & 1) {
			remote->timer.has_progressed |= frame->state != BRAID_FRAME_HELD;
			set_state(out, frame, BRAID_FRAME_HELD);
		} else if (frame->state == BRAID_FRAME_ON_DATAGRAM &&
			   (!braid_is_before(echo, frame->serial + REORDER_TOLERANCE) ||
			    (answers_probe &&
			     braid_is_before(frame->serial, remote->timer.probe_serial)))) {
			set_state(out, frame, BRAID_FRAME_LOST);
			shrink_window(out, frame->serial);
		}
	}
	braid_remote_make_ready(remote);
}

void braid_remote_declare_lost(struct braid_remote *remote, enum braid_frame_state state)
{
	struct braid_outbound *out = &remote->out;

	for (struct braid_frame *frame = out->oldest; frame != out->unsent; frame = frame->next)
		if (frame->state == state)
			set_state(out, frame, BRAID_FRAME_LOST);
	braid_remote_make_ready(remote);
}
