/* Reads each frame from a peer, and matches new messages with posted receives. */
#include "ops/state.h"

BRAID_SLOW void braid_reject_frame(struct braid_peer *peer)
{
	braid_channel_fail(&peer->channel, "sent a frame that breaks the protocol");
}

BRAID_SLOW void braid_give_up_for_memory(struct braid_peer *peer)
{
	braid_channel_fail(&peer->channel, "was given up: this process is out of memory");
}

static struct braid_receive *find_receive(struct braid_peer *peer, bool is_tagged, uint64_t tag)
{
	return braid_receive_of(
		braid_match_find(&peer->matcher->match, &peer->queues, is_tagged, tag));
}

static void match(const struct braid_message_info *info, const char *bytes)
{
	struct braid_peer *peer = info->source;
	struct braid_receive *receive;

	/* Ends: each turn that goes on has retired a multi-receive. */
	for (;;) {
		/* A shared receive that is out of its queue must be sure of its promise. */
		if (unlikely(peer->matcher->is_shared) &&
		    !braid_completions_make_room(peer->bound->received)) {
			braid_give_up_for_memory(peer);
			return;
		}
		if (!(receive = find_receive(peer, info->flags & BRAID_IS_TAGGED, info->tag)))
			break;
		if (!(receive->flags & FI_MULTI_RECV)) {
			braid_receive_enter(peer->matcher, receive, BRAID_RECEIVE_UNLISTED);
			braid_receive_bind(receive, peer->bound);
			braid_receive_match(receive, info, bytes);
			return;
		}
		if (braid_multi_match(receive, info, bytes))
			return;
	}
	braid_message_keep(info, bytes);
}

static bool has_valid_payload(const struct braid_message_info *info, const char *bytes)
{
	struct braid_exposure exposure;
	uint64_t length;

	if (info->kind == BRAID_EAGER)
		return info->arrived <= info->length &&
		       (info->length <= BRAID_EAGER_MAX ||
			(info->length <= BRAID_LONG_EAGER_MAX && info->ticket &&
			 braid_channel_uses_shm(&info->source->channel)));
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

	struct braid_message_info info = {.source = peer,
					  .tag = envelope.tag,
					  .data = envelope.data,
					  .length = envelope.length,
					  .kind = envelope.kind,
					  .flags = envelope.flags,
					  .arrived = size - sizeof(envelope)};
	if (envelope.flags & BRAID_HAS_RECEIPTS)
		braid_receipts_take(peer, envelope.receipts);
	peer->is_receipt_wanted = envelope.flags & BRAID_WANTS_RECEIPT;
	if (peer->filling_receive || peer->filling_message || !take_heads(&info, &bytes, &head) ||
	    !has_valid_payload(&info, bytes))
		braid_reject_frame(peer);
	else if (info.flags & BRAID_IS_CM_REPLY)
		braid_connection_take_reply(&info, bytes);
	else if (info.flags & BRAID_IS_ACCESS)
		braid_serve(&info, &head, bytes);
	else if (info.flags & BRAID_IS_RESPONSE)
		braid_access_take_response(&info, bytes);
	else
		match(&info, bytes);
}

static void take_more(struct braid_peer *peer, const char *bytes, size_t size)
{
	struct braid_message *message = peer->filling_message;

	if (!message) {
		braid_receive_take_more(peer, bytes, size);
	} else if (size > message->info.length - message->info.arrived) {
		braid_reject_frame(peer);
	} else {
		memcpy(message->bytes + message->info.arrived, bytes, size);
		message->info.arrived += size;
		if (message->info.arrived == message->info.length)
			braid_message_note_whole(message);
	}
}

static __attribute__((noinline)) void take_any(struct braid_peer *peer, const char *frame,
					       size_t size)
{
	const size_t skip = sizeof(struct braid_prefix);
	struct braid_prefix prefix;
	struct braid_reply reply;

	if (size >= sizeof(struct braid_envelope) && (uint8_t)frame[0] <= BRAID_RTS) {
		take_message(peer, frame, size);
	} else if (size > skip && frame[0] == BRAID_MORE) {
		take_more(peer, frame + skip, size - skip);
	} else if (size > skip && (frame[0] == BRAID_DATA || frame[0] == BRAID_VOID)) {
		memcpy(&prefix, frame, skip);
		braid_receive_take_data(peer, prefix, frame + skip, size - skip);
	} else if (size && frame[0] == BRAID_KEY) {
		braid_keys_take(peer, frame, size);
	} else if (size == sizeof(reply)) {
		memcpy(&reply, frame, sizeof(reply));
		braid_send_take_reply(peer, &reply);
	} else {
		braid_reject_frame(peer);
	}
	if (peer->is_receipt_wanted && !peer->filling_receive && !peer->filling_message &&
	    !braid_channel_has_ended(&peer->channel)) {
		peer->is_receipt_wanted = false;
		braid_receipt_owe(peer);
	}
}

/* The common kind of frame: a whole tagged message that wants no answer. */
BRAID_INLINE bool is_usual(const struct braid_peer *peer, const char *frame, size_t size,
			   struct braid_envelope *envelope)
{
	if (braid_skips_fast_paths || size < sizeof(*envelope))
		return false;
	memcpy(envelope, frame, sizeof(*envelope));
	return envelope->kind == BRAID_EAGER &&
	       (envelope->flags | BRAID_HAS_DATA) == (BRAID_IS_TAGGED | BRAID_HAS_DATA) &&
	       envelope->length == size - sizeof(*envelope) && !peer->filling_receive &&
	       !peer->filling_message;
}

BRAID_INLINE bool takes_whole(const struct braid_receive *receive,
			      const struct braid_envelope *envelope)
{
	return receive && receive->bound && receive->buffer.count &&
	       envelope->length <= receive->buffer.segments[0].iov_len;
}

BRAID_INLINE struct braid_message_info info_of_usual(struct braid_peer *peer,
						     const struct braid_envelope *envelope)
{
	return (struct braid_message_info){.source = peer,
					   .tag = envelope->tag,
					   .data = envelope->data,
					   .length = envelope->length,
					   .flags = envelope->flags | BRAID_IS_TAGGED,
					   .arrived = envelope->length};
}

/* A usual message whose receive is not next in line, as when a wildcard is posted too. */
static __attribute__((noinline)) void take_by_search(struct braid_peer *peer, const char *frame,
						     size_t size)
{
	struct braid_envelope envelope;

	memcpy(&envelope, frame, sizeof(envelope));
	if (unlikely(envelope.length > BRAID_EAGER_MAX)) {
		braid_reject_frame(peer);
		return;
	}

	struct braid_message_info info = info_of_usual(peer, &envelope);
	struct braid_receive *receive = find_receive(peer, true, envelope.tag);
	if (takes_whole(receive, &envelope)) {
		braid_receive_enter(peer->matcher, receive, BRAID_RECEIVE_UNLISTED);
		braid_receive_complete_whole(receive, &info, frame + sizeof(envelope));
	} else if (receive) {
		take_any(peer, frame, size);
	} else {
		braid_message_keep(&info, frame + sizeof(envelope));
	}
}

void braid_take_frame(void *channel, const char *frame, size_t size)
{
	struct braid_peer *peer = braid_peer_of(channel);
	struct braid_envelope envelope;

	/* After a failure there may be a gap, and later frames would be out of order. */
	if (unlikely(braid_channel_has_ended(&peer->channel)))
		return;
	if (!is_usual(peer, frame, size, &envelope)) {
		take_any(peer, frame, size);
		return;
	}

	struct braid_receive *receive =
		braid_receive_of(braid_match_next_in_line(&peer->matcher->match, &peer->queues));
	if (likely(takes_whole(receive, &envelope) &&
		   braid_posting_matches(&receive->posting, envelope.tag))) {
		struct braid_message_info info = info_of_usual(peer, &envelope);

		braid_match_remove_next_in_line(&receive->posting);
		braid_receive_complete_whole(receive, &info, frame + sizeof(envelope));
	} else {
		take_by_search(peer, frame, size);
	}
}
