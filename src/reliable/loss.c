/*
 * Reads acks: releases frames and finds lost ones.
 *
 * A frame is lost only when the peer has seen a later datagram of the same lane. Time alone never
 * causes a resend, so a slow peer costs nothing but probes.
 */
#include "reliable/internal.h"

static struct braid_lane *lane_of(const struct braid_reliable *reliable,
				  const struct braid_frame *frame)
{
	return braid_paths_lane(&reliable->paths, frame->lane);
}

BRAID_INLINE void note_received(struct braid_reliable *reliable, struct braid_frame *frame,
				bool may_grow)
{
	BRAID_ASSERT(frame->state != BRAID_FRAME_UNSENT);
	if (frame->state == BRAID_FRAME_ON_RC)
		braid_lane_note_acked_on_rc(lane_of(reliable, frame));
	else if (frame->state == BRAID_FRAME_ON_DATAGRAM)
		braid_lane_note_acked(lane_of(reliable, frame), frame->lent.iov_len, may_grow,
				      reliable->out.unsent);
	else
		reliable->out.lost_count -= frame->state == BRAID_FRAME_LOST;
}

static void note_lost(struct braid_reliable *reliable, struct braid_frame *frame)
{
	braid_lane_note_lost(lane_of(reliable, frame), frame->state == BRAID_FRAME_ON_RC);
	frame->state = BRAID_FRAME_LOST;
	reliable->out.lost_count++;
}

bool braid_loss_take_ack(struct braid_reliable *reliable, const struct braid_header *header)
{
	struct braid_outbound *out = &reliable->out;
	uint32_t count = header->ack - out->acked;

	if (unlikely(count > out->sent - out->acked))
		return false;
	out->peer_window = braid_min(braid_max(header->window, 1), BRAID_WINDOW_MAX);
	if (count) {
		for (out->acked = header->ack; count; count--) {
			struct braid_frame *frame = out->oldest;

			BRAID_ASSERT(frame->header.sequence == header->ack - count);
			note_received(reliable, frame, true);
			out->oldest = frame->next;
			braid_frame_free(reliable, frame);
		}
		reliable->timer.has_progressed = true;
		if (braid_paths_stripe_frames(&reliable->paths))
			braid_paths_note_acks(&reliable->paths);
	}
	if (out->unsent || out->lost_count)
		braid_reliable_make_ready(reliable);
	return true;
}

/*
 * A frame that is acked behind a gap shows a loss, and so must not grow its lane's window, unless
 * the gap is on another lane.
 */
static void note_sacked(struct braid_reliable *reliable, struct braid_frame *frame)
{
	reliable->timer.has_progressed |= frame->state != BRAID_FRAME_SACKED;
	note_received(reliable, frame, frame->lane != reliable->out.oldest->lane);
	frame->state = BRAID_FRAME_SACKED;
}

void braid_loss_take_report(struct braid_reliable *reliable, const char *body, size_t size)
{
	const char *bitmap = body + sizeof(struct braid_echoes);
	uint32_t horizons[BRAID_LANE_MAX] = {0};
	struct braid_echoes echoes;
	bool answers_probe = false;
	size_t at = 0;

	memcpy(&echoes, body, sizeof(echoes));
	size -= sizeof(echoes);
	braid_timer_take_echoes(reliable, &echoes);
	braid_each_lane (lane, &reliable->paths) {
		unsigned index = braid_lane_index(lane);

		answers_probe |=
			braid_lane_take_echo(lane, echoes.serials[index], &horizons[index]);
	}
	if (!answers_probe && !size)
		return;

	for (struct braid_frame *frame = reliable->out.oldest; frame != reliable->out.unsent;
	     frame = frame->next, at++) {
		if (at / 8 < size && bitmap[at / 8] >> at % 8 & 1) {
			note_sacked(reliable, frame);
		} else if (frame->state == BRAID_FRAME_ON_DATAGRAM &&
			   !braid_is_before(horizons[frame->lane], frame->serial)) {
			note_lost(reliable, frame);
			braid_lane_note_congestion(lane_of(reliable, frame), frame->serial);
		}
	}
	if (braid_paths_stripe_frames(&reliable->paths))
		braid_paths_note_acks(&reliable->paths);
	braid_reliable_make_ready(reliable);
}

void braid_loss_follow_lane(struct braid_reliable *reliable, struct braid_lane *lane)
{
	for (struct braid_frame *frame = reliable->out.oldest; frame != reliable->out.unsent;
	     frame = frame->next)
		if (frame->lane == braid_lane_index(lane) &&
		    ((frame->state == BRAID_FRAME_ON_RC && !braid_lane_connection(lane)) ||
		     (frame->state == BRAID_FRAME_ON_DATAGRAM && !braid_lane_is_live(lane))))
			note_lost(reliable, frame);
}
