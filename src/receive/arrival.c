/* Matches new messages with posted receives. */
#include "receive/internal.h"

static struct braid_receive *find_receive(struct braid_inbox *inbox, bool is_tagged, uint64_t tag)
{
	return braid_receive_of(braid_match_find(
		&inbox->matcher->match, braid_queues_home(&inbox->queues), is_tagged, tag));
}

/* The message is taken even if the part cannot be reached, and then goes nowhere. */
static void deliver_part(struct braid_request *part, const struct braid_message_info *info,
			 const char *bytes)
{
	if (braid_stage_if_needed(part))
		braid_buffer_init(&part->buffer, NULL, 0);
	braid_inbox_deliver(part, info, bytes);
}

bool braid_receive_divide(struct braid_receive *whole, const struct braid_message_info *info,
			  const char *bytes, bool *is_spent)
{
	struct braid_inbox *inbox = braid_inbox_at(info->source);
	struct braid_request *part =
		inbox->matcher->divide(braid_receive_request(whole), info->length, is_spent);

	if (*is_spent)
		braid_receive_end(inbox->matcher, whole, 0, NULL);
	if (part)
		deliver_part(part, info, bytes);
	else if (!*is_spent)
		braid_channel_give_up_for_memory(braid_inbox_channel(inbox));
	return part || !*is_spent;
}

void braid_inbox_take_message(const struct braid_message_info *info, const char *bytes)
{
	struct braid_inbox *inbox = braid_inbox_at(info->source);
	struct braid_receive *receive;

	/* Ends: each turn that goes on has spent a divisible receive. */
	while ((receive = find_receive(inbox, info->flags & BRAID_IS_TAGGED, info->tag))) {
		if (!(braid_receive_request(receive)->flags & BRAID_DIVISIBLE)) {
			braid_receive_enter(inbox->matcher, receive, BRAID_RECEIVE_UNLISTED);
			braid_inbox_deliver(braid_receive_request(receive), info, bytes);
			return;
		}
		if (braid_receive_divide(receive, info, bytes, &(bool){false}))
			return;
	}
	braid_message_keep(info, bytes);
}

void braid_inbox_take_more(struct braid_inbox *inbox, const char *bytes, size_t size)
{
	struct braid_message *message = inbox->filling_message;

	if (!message) {
		braid_receive_take_more(inbox, bytes, size);
	} else if (size > message->info.length - message->info.arrived) {
		braid_channel_reject_frame(braid_inbox_channel(inbox));
	} else {
		memcpy(message->bytes + message->info.arrived, bytes, size);
		message->info.arrived += size;
		if (message->info.arrived == message->info.length)
			braid_message_note_whole(message);
	}
}

BRAID_INLINE bool is_usual(const struct braid_inbox *inbox, const char *frame, size_t size,
			   struct braid_envelope *envelope)
{
	if (braid_skips_fast_paths || size < sizeof(*envelope))
		return false;
	memcpy(envelope, frame, sizeof(*envelope));
	return envelope->kind == BRAID_EAGER &&
	       (envelope->flags | BRAID_HAS_DATA) == (BRAID_IS_TAGGED | BRAID_HAS_DATA) &&
	       envelope->length == size - sizeof(*envelope) && !braid_inbox_is_filling(inbox);
}

/* A tagged receive is never divisible. */
BRAID_INLINE bool takes_whole(const struct braid_receive *receive,
			      const struct braid_envelope *envelope)
{
	return receive && braid_receive_buffer(receive)->count &&
	       envelope->length <= braid_receive_buffer(receive)->segments[0].iov_len;
}

BRAID_INLINE struct braid_message_info info_of_usual(struct braid_inbox *inbox,
						     const struct braid_envelope *envelope)
{
	return (struct braid_message_info){.source = &inbox->queues,
					   .tag = envelope->tag,
					   .data = envelope->data,
					   .length = envelope->length,
					   .flags = envelope->flags,
					   .arrived = envelope->length};
}

static __attribute__((noinline)) void copy_and_finish(struct braid_request *request,
						      const char *bytes, size_t size)
{
	braid_copy(request->buffer.segments[0].iov_base, bytes, size);
	request->hook(request);
}

/* Each way ends in a jump, so that the caller saves no register. */
BRAID_INLINE void finish_whole(struct braid_receive *receive, const struct braid_message_info *info,
			       const char *bytes)
{
	struct braid_request *request = braid_receive_request(receive);

	braid_status_describe(&request->status, info);
	if (!braid_copy_is_inline(info->length)) {
		copy_and_finish(request, bytes, info->length);
		return;
	}
	braid_copy(request->buffer.segments[0].iov_base, bytes, info->length);
	request->hook(request);
}

/* A usual message whose receive is not next in line, as when several wildcards are posted. */
static __attribute__((noinline)) void take_by_search(struct braid_inbox *inbox, const char *frame)
{
	struct braid_envelope envelope;

	memcpy(&envelope, frame, sizeof(envelope));
	if (unlikely(envelope.length > BRAID_EAGER_MAX)) {
		braid_channel_reject_frame(braid_inbox_channel(inbox));
		return;
	}

	struct braid_message_info info = info_of_usual(inbox, &envelope);
	struct braid_receive *receive = find_receive(inbox, true, envelope.tag);
	if (!receive) {
		braid_message_keep(&info, frame + sizeof(envelope));
		return;
	}
	braid_receive_enter(inbox->matcher, receive, BRAID_RECEIVE_UNLISTED);
	if (takes_whole(receive, &envelope))
		finish_whole(receive, &info, frame + sizeof(envelope));
	else
		braid_inbox_deliver(braid_receive_request(receive), &info,
				    frame + sizeof(envelope));
}

void braid_inbox_take_frame(struct braid_inbox *inbox, const char *frame, size_t size,
			    void (*take_other)(struct braid_inbox *, const char *, size_t))
{
	struct braid_envelope envelope;

	if (!is_usual(inbox, frame, size, &envelope)) {
		take_other(inbox, frame, size);
		return;
	}

	struct braid_receive *receive = braid_receive_of(braid_match_next_in_line(
		&inbox->matcher->match, braid_queues_home(&inbox->queues), envelope.tag));
	if (likely(takes_whole(receive, &envelope) &&
		   braid_posting_matches(&receive->posting, envelope.tag))) {
		struct braid_message_info info = info_of_usual(inbox, &envelope);

		braid_match_remove_next_in_line(&receive->posting);
		finish_whole(receive, &info, frame + sizeof(envelope));
	} else {
		take_by_search(inbox, frame);
	}
}
