/*
 * Reads acks: releases frames and finds lost ones.
 *
 * A frame is lost only when the peer has seen later datagrams of the same lane, and it has then
 * stayed missing for longer than that lane is known to reorder. Time alone never causes a resend,
 * so a slow peer costs nothing but probes.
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
	frame->overtaken_us = frame->doubted_lane = 0;
	reliable->out.lost_count++;
}

bool braid_loss_take_ack(struct braid_reliable *reliable, const struct braid_header *header)
{
	struct braid_outbound *out = &reliable->out;
	uint32_t count = header->ack - out->acked;

	if (unlikely(count > out->sent - out->acked))
		return false;
	if (unlikely(header->window != out->window_code)) {
		out->window_code = header->window;
		out->peer_window = braid_window_decode(header->window);
	}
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

/* The frame has arrived. If the peer has yet to see its second copy, the first was only late. */
static void settle_doubt(struct braid_reliable *reliable, struct braid_frame *frame,
			 const struct braid_echoes *echoes)
{
	if (frame->doubted_lane &&
	    (frame->state == BRAID_FRAME_LOST ||
	     (frame->state == BRAID_FRAME_ON_DATAGRAM &&
	      braid_is_before(
		      braid_lane_widen_echo(lane_of(reliable, frame), echoes->serials[frame->lane]),
		      frame->serial))))
		braid_lane_note_late(braid_paths_lane(&reliable->paths, frame->doubted_lane - 1));
	frame->doubted_lane = 0;
}

void braid_loss_find_mistakes(struct braid_reliable *reliable, const struct braid_header *header,
			      const char *body)
{
	struct braid_outbound *out = &reliable->out;
	uint32_t count = header->ack - out->acked;
	struct braid_echoes echoes;

	if (!out->has_doubts || count > out->sent - out->acked)
		return;
	memcpy(&echoes, body, sizeof(echoes));
	out->has_doubts = header->ack != out->sent;
	for (struct braid_frame *frame = out->oldest; count; count--, frame = frame->next)
		settle_doubt(reliable, frame, &echoes);
}

/*
 * A frame that is acked behind a gap shows a loss, and so must not grow its lane's window, unless
 * the gap is on another lane or has not been taken for one.
 */
static void note_sacked(struct braid_reliable *reliable, struct braid_frame *frame)
{
	const struct braid_frame *oldest = reliable->out.oldest;

	reliable->timer.has_progressed |= frame->state != BRAID_FRAME_SACKED;
	note_received(reliable, frame,
		      frame->lane != oldest->lane ||
			      (oldest->overtaken_us && !oldest->doubted_lane));
	frame->state = BRAID_FRAME_SACKED;
}

static bool is_overdue(struct braid_reliable *reliable, struct braid_frame *frame,
		       struct braid_horizon horizon)
{
	uint32_t now_us = (uint32_t)(braid_reliable_now_ns(reliable) / BRAID_US) | 1;

	if (horizon.answers_probe && !braid_is_before(horizon.probed, frame->serial))
		return true;
	if (braid_is_before(horizon.overtaken, frame->serial))
		return false;
	if (!frame->overtaken_us)
		frame->overtaken_us = now_us;
	return (now_us - frame->overtaken_us) * BRAID_US >=
	       braid_lane_reordering_ns(lane_of(reliable, frame));
}

static void take_for_lost(struct braid_reliable *reliable, struct braid_frame *frame)
{
	note_lost(reliable, frame);
	frame->doubted_lane = 1 + frame->lane;
	reliable->out.has_doubts = true;
	braid_lane_note_congestion(lane_of(reliable, frame), frame->serial,
				   sizeof(frame->header) + frame->body_size + frame->lent.iov_len);
}

void braid_loss_take_report(struct braid_reliable *reliable, const char *body, size_t size)
{
	const char *bitmap = body + sizeof(struct braid_echoes);
	struct braid_horizon horizons[BRAID_LANE_MAX] = {0};
	struct braid_echoes echoes;
	bool answers_probe = false;
	size_t at = 0;

	memcpy(&echoes, body, sizeof(echoes));
	size -= sizeof(echoes);
	braid_timer_take_echoes(reliable, &echoes);
	braid_each_lane (lane, &reliable->paths) {
		unsigned index = braid_lane_index(lane);

		horizons[index] = braid_lane_take_echo(lane, echoes.serials[index]);
		answers_probe |= horizons[index].answers_probe;
	}
	if (!answers_probe && !size)
		return;

	for (struct braid_frame *frame = reliable->out.oldest; frame != reliable->out.unsent;
	     frame = frame->next, at++) {
		if (at / 8 < size && bitmap[at / 8] >> at % 8 & 1) {
			settle_doubt(reliable, frame, &echoes);
			note_sacked(reliable, frame);
		} else if (frame->state == BRAID_FRAME_ON_DATAGRAM &&
			   is_overdue(reliable, frame, horizons[frame->lane])) {
			take_for_lost(reliable, frame);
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
		    ((frame->state == BRAID_FRAME_ON_RC &&
		      (!braid_lane_connection(lane) || !braid_lane_is_trusted(lane))) ||
		     (frame->state == BRAID_FRAME_ON_DATAGRAM && !braid_lane_is_trusted(lane))))
			note_lost(reliable, frame);
}
