/* Reads each frame from a peer, and matches new messages with posted receives. */
#include "ops/state.h"

BRAID_SLOW void braid_reject_frame(struct braid_peer *peer)
{
	braid_channel_fail(&peer->channel, "sent a frame that breaks the protocol");
}

BRAID_INLINE struct braid_receive *first_match(struct braid_list *posted, uint64_t tag,
					       uint64_t order_limit)
{
	braid_list_each (struct braid_receive, receive, posted, link) {
		if (receive->order > order_limit)
			break;
		if (!((receive->tag ^ tag) & ~receive->ignore))
			return receive;
	}
	return NULL;
}

/* Of a receive from this peer and one from anyone, the one posted first wins. */
BRAID_INLINE void match(const struct braid_label *label, const char *bytes)
{
	struct braid_peer *peer = label->source;
	unsigned set = label->flags & BRAID_IS_TAGGED;
	struct braid_receive *directed =
		first_match(&peer->queues[set].posted, label->tag, UINT64_MAX);
	struct braid_receive *receive =
		first_match(&braid_engine_of(peer)->queues[set].posted, label->tag,
			    directed ? directed->order : UINT64_MAX);

	if (!receive)
		receive = directed;
	if (!receive) {
		braid_message_keep(label, bytes);
		return;
	}
	braid_list_remove(&receive->link);
	braid_receive_match(receive, label, bytes);
}

static bool is_valid_source(const char *bytes, size_t size, uint64_t length)
{
	struct braid_source source = {0};

	if (!size)
		return true;
	if (size > sizeof(source))
		return false;
	memcpy(&source, bytes, size);
	if (source.count > BRAID_IOV_LIMIT || size != braid_source_size(&source))
		return false;
	for (unsigned i = 0; i < source.count; i++) {
		if (source.spans[i].length > length)
			return false;
		length -= source.spans[i].length;
	}
	return source.count && !length;
}

static __attribute__((noinline)) void take_message_with_terms(struct braid_label *label,
							      const char *bytes)
{
	struct braid_terms terms;

	if (label->arrived < sizeof(terms)) {
		braid_reject_frame(label->source);
		return;
	}
	memcpy(&terms, bytes, sizeof(terms));
	bytes += sizeof(terms);
	label->arrived -= sizeof(terms);
	label->ticket = terms.ticket;
	label->length = terms.length;
	if (terms.ticket &&
	    (label->kind == BRAID_REQUEST
		     ? is_valid_source(bytes, label->arrived, terms.length)
		     : label->arrived <= terms.length && terms.length <= BRAID_EAGER_MAX))
		match(label, bytes);
	else
		braid_reject_frame(label->source);
}

BRAID_INLINE void take_message(struct braid_peer *peer, const char *frame, size_t size)
{
	struct braid_envelope envelope;

	memcpy(&envelope, frame, sizeof(envelope));

	struct braid_label label = {.source = peer,
				    .tag = envelope.tag,
				    .data = envelope.data,
				    .length = envelope.length,
				    .kind = envelope.kind,
				    .flags = envelope.flags,
				    .arrived = size - sizeof(envelope)};
	if (unlikely(peer->filling_receive || peer->filling_message))
		braid_reject_frame(peer);
	else if (unlikely(envelope.flags & BRAID_HAS_TERMS))
		take_message_with_terms(&label, frame + sizeof(envelope));
	else if (likely(label.kind == BRAID_EAGER && label.arrived <= label.length &&
			label.length <= BRAID_EAGER_MAX))
		match(&label, frame + sizeof(envelope));
	else
		braid_reject_frame(peer);
}

static void take_more(struct braid_peer *peer, const char *bytes, size_t size)
{
	struct braid_message *message = peer->filling_message;

	if (!message) {
		braid_receive_take_more(peer, bytes, size);
	} else if (size > message->label.length - message->label.arrived) {
		braid_reject_frame(peer);
	} else {
		memcpy(message->bytes + message->label.arrived, bytes, size);
		message->label.arrived += size;
		if (message->label.arrived == message->label.length)
			braid_message_note_whole(message);
	}
}

static __attribute__((noinline)) void take_other(struct braid_peer *peer, const char *frame,
						 size_t size)
{
	const size_t skip = sizeof(struct braid_prefix);
	struct braid_reply reply;

	if (size > skip && frame[0] == BRAID_MORE) {
		take_more(peer, frame + skip, size - skip);
	} else if (size > skip && frame[0] == BRAID_DATA) {
		braid_receive_take_data(peer, frame + skip, size - skip);
	} else if (size == sizeof(reply)) {
		memcpy(&reply, frame, sizeof(reply));
		braid_send_take_reply(peer, &reply);
	} else {
		braid_reject_frame(peer);
	}
}

void braid_take_frame(void *channel, const char *frame, size_t size)
{
	struct braid_peer *peer = container_of(channel, struct braid_peer, channel);

	/* After a failure there may be a gap, and later frames would be out of order. */
	if (unlikely(braid_channel_has_ended(&peer->channel)))
		return;
	if (likely(size >= sizeof(struct braid_envelope) && (uint8_t)frame[0] <= BRAID_REQUEST))
		take_message(peer, frame, size);
	else
		take_other(peer, frame, size);
}
