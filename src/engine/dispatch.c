/* Checks each frame from a peer, and gives it to the module that it is for. */
#include "engine/internal.h"

static bool has_valid_payload(struct braid_peer *peer, const struct braid_message_info *info,
			      const char *bytes)
{
	struct braid_exposure exposure;
	uint64_t length;

	if (info->kind == BRAID_EAGER)
		return info->arrived <= info->length &&
		       (info->length <= BRAID_EAGER_MAX ||
			(info->length <= BRAID_LONG_EAGER_MAX && info->ticket &&
			 braid_channel_uses_shm(braid_peer_channel(peer))));
	if (info->flags & BRAID_WANTS_RECEIPT && info->length > BRAID_EAGER_MAX)
		return false;
	return info->ticket && (!info->arrived ||
				(braid_exposure_decode(&exposure, bytes, info->arrived, &length) &&
				 length == info->length));
}

/* Copies the next `size` bytes of a first frame. False if it is too short. */
static bool take_part(struct braid_message_info *info, const char **bytes, void *part, size_t size)
{
	if (info->arrived < size)
		return false;
	memcpy(part, *bytes, size);
	*bytes += size;
	info->arrived -= size;
	return true;
}

static bool take_heads(struct braid_message_info *info, const char **bytes,
		       struct braid_access_head *head)
{
	struct braid_ticket_header ticket_header;

	if (info->flags & BRAID_HAS_TICKET) {
		if (!take_part(info, bytes, &ticket_header, sizeof(ticket_header)) ||
		    !ticket_header.ticket || ticket_header.ticket >> BRAID_TICKET_BITS ||
		    ticket_header.length >> BRAID_LENGTH_BITS)
			return false;
		info->ticket = ticket_header.ticket;
		info->length = ticket_header.length;
	}
	return !(info->flags & BRAID_IS_ACCESS) ||
	       (info->ticket &&
		take_part(info, bytes, head, offsetof(struct braid_access_head, ranges)) &&
		head->range_count <= BRAID_IOV_LIMIT &&
		take_part(info, bytes, head->ranges, head->range_count * sizeof(*head->ranges)));
}

static void take_message(struct braid_peer *peer, const char *frame, size_t size)
{
	const char *bytes = frame + sizeof(struct braid_envelope);
	struct braid_envelope envelope;
	struct braid_access_head head;

	memcpy(&envelope, frame, sizeof(envelope));

	struct braid_message_info info = {.source = braid_inbox_as_source(braid_peer_inbox(peer)),
					  .tag = envelope.tag,
					  .data = envelope.data,
					  .length = envelope.length,
					  .kind = envelope.kind,
					  .flags = envelope.flags,
					  .arrived = size - sizeof(envelope)};
	if (envelope.flags & BRAID_HAS_RECEIPTS)
		braid_receipts_take(braid_peer_outbox(peer), envelope.receipts);
	peer->is_receipt_wanted =
		envelope.flags & BRAID_WANTS_RECEIPT && envelope.kind == BRAID_EAGER;
	if (braid_inbox_is_filling(braid_peer_inbox(peer)) || !take_heads(&info, &bytes, &head) ||
	    !has_valid_payload(peer, &info, bytes))
		braid_channel_reject_frame(braid_peer_channel(peer));
	else if (info.flags & BRAID_IS_CM_REPLY)
		braid_connection_take_reply(peer, &info, bytes);
	else if (info.flags & BRAID_IS_ACCESS)
		braid_serve(&info, &head, bytes);
	else if (info.flags & BRAID_IS_RESPONSE)
		braid_access_take_response(&info, bytes);
	else
		braid_inbox_take_message(&info, bytes);
}

static void take_reply(struct braid_peer *peer, const char *frame)
{
	struct braid_reply reply;

	memcpy(&reply, frame, sizeof(reply));
	if (reply.kind == BRAID_CLOSING) {
		peer->is_closing = true;
	} else if (reply.kind == BRAID_REVOKE) {
		braid_keys_forget(&peer->partner, reply.ticket);
	} else if (reply.kind == BRAID_ASK_SIBLING) {
		reply.kind = BRAID_SIBLING;
		braid_outbox_reply(braid_peer_outbox(peer), reply);
	} else {
		braid_outbox_take_reply(braid_peer_outbox(peer), &reply);
	}
}

static __attribute__((noinline)) void take_any(struct braid_inbox *inbox, const char *frame,
					       size_t size)
{
	struct braid_channel *channel = braid_inbox_channel(inbox);
	struct braid_peer *peer = braid_peer_of(channel);
	const size_t skip = sizeof(struct braid_prefix);
	struct braid_prefix prefix;

	if (size < skip || braid_channel_is_aside(channel) != (*frame == BRAID_NOTES)) {
		braid_channel_reject_frame(channel);
		return;
	}
	memcpy(&prefix, frame, skip);
	if (prefix.kind == BRAID_NOTES)
		braid_census_take_notes(&braid_engine_of(peer)->censuses, channel,
					(struct iovec){(char *)frame + skip, size - skip});
	else if (prefix.kind <= BRAID_RTS && size >= sizeof(struct braid_envelope))
		take_message(peer, frame, size);
	else if (prefix.kind == BRAID_MORE && size > skip)
		braid_inbox_take_more(inbox, frame + skip, size - skip);
	else if ((prefix.kind == BRAID_DATA || prefix.kind == BRAID_VOID) && size > skip)
		braid_inbox_take_data(inbox, prefix, frame + skip, size - skip);
	else if (prefix.kind == BRAID_EXPOSURE || prefix.kind == BRAID_PORTION)
		braid_inbox_take_exposure(inbox, prefix, frame + skip, size - skip);
	else if (prefix.kind == BRAID_KEY)
		braid_keys_take(&peer->partner, frame, size);
	else if (prefix.kind == BRAID_SIBLING)
		braid_sibling_take_record(peer, prefix.ticket, frame + skip, size - skip);
	else if (size == sizeof(struct braid_reply))
		take_reply(peer, frame);
	else
		braid_channel_reject_frame(channel);
	if (peer->is_receipt_wanted && !braid_inbox_is_filling(inbox) &&
	    !braid_channel_has_ended(channel)) {
		peer->is_receipt_wanted = false;
		braid_receipt_owe(braid_peer_outbox(peer));
	}
}

void braid_take_frame(void *channel, const char *frame, size_t size)
{
	/* After a failure there may be a gap, and later frames would be out of order. */
	if (likely(!braid_channel_has_ended(channel)))
		braid_inbox_take_frame(braid_inbox_of(channel), frame, size, take_any);
}
