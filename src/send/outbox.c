/* The life of an outbox, and what it has under way. */
#include <inttypes.h>

#include "base/log.h"
#include "send/internal.h"

void braid_sender_init(struct braid_sender *sender, const struct braid_sender_upcalls *upcalls)
{
	sender->upcalls = upcalls;
	braid_list_init(&sender->pending);
	braid_pool_init(&sender->reply_pool, sizeof(struct braid_queued_reply),
			BRAID_POOL_KEEP_BYTES);
}

void braid_sender_destroy(struct braid_sender *sender)
{
	braid_map_destroy(&sender->by_ticket);
	braid_pool_destroy(&sender->reply_pool);
}

void braid_outbox_init(struct braid_outbox *outbox)
{
	braid_list_init(&outbox->fenced);
	braid_list_init(&outbox->queued);
	braid_list_init(&outbox->awaiting);
	braid_list_init(&outbox->streams);
	braid_list_init(&outbox->unconfirmed);
	braid_list_init(&outbox->replies);
	braid_list_init(&outbox->pending_link);
}

static struct braid_send *any_send(const struct braid_outbox *outbox)
{
	const struct braid_list *lists[] = {&outbox->unconfirmed, &outbox->awaiting,
					    &outbox->streams, &outbox->queued, &outbox->fenced};

	for (unsigned i = 0; i < BRAID_COUNT(lists); i++)
		if (!braid_list_is_empty(lists[i]))
			return braid_list_entry(lists[i]->next, struct braid_send, link);
	return NULL;
}

bool braid_outbox_has_work(const struct braid_outbox *outbox)
{
	return any_send(outbox) || braid_outbox_owes_replies(outbox);
}

static void forget_replies(struct braid_outbox *outbox)
{
	struct braid_queued_reply *queued;

	while ((queued = braid_list_pop(&outbox->replies, struct braid_queued_reply, link)))
		braid_pool_put(&braid_outbox_sender(outbox)->reply_pool, queued);
	braid_list_remove(&outbox->pending_link);
	outbox->receipts_owed = 0;
	outbox->is_watched = false;
}

struct braid_losses braid_outbox_fail(struct braid_outbox *outbox, int error, const char *text)
{
	struct braid_losses losses = {0};
	struct braid_send *send;

	while ((send = any_send(outbox))) {
		losses.has_sends = true;
		losses.has_awaited_sends |= !braid_send_has(send, BRAID_UNAWAITED);
		losses.has_accesses |= send->head != NULL;
		braid_send_finish(braid_send_request(send), error, text);
	}
	forget_replies(outbox);
	return losses;
}

static void hand_over(struct braid_list *sends, struct braid_outbox *survivor)
{
	struct braid_send *send;

	while ((send = braid_list_first(sends, struct braid_send, link))) {
		braid_send_move(send, BRAID_SEND_AWAY, NULL);
		send->outbox = survivor;
		braid_send_line_up(send);
	}
}

void braid_outbox_hand_over(struct braid_outbox *outbox, struct braid_outbox *survivor)
{
	hand_over(&outbox->queued, survivor);
	hand_over(&outbox->fenced, survivor);
	outbox->unfenced_count = 0;
	forget_replies(outbox);
}

void braid_describe_queue(char *text, size_t capacity, const char *what, size_t count,
			  const char *kind, unsigned flags, uint64_t tag, size_t size)
{
	braid_append(text, capacity, "    %s: %zu (first: ", what, count);
	if (flags & BRAID_TAGGED)
		braid_append(text, capacity, "tag 0x%" PRIx64 ", ", tag);
	else if (kind)
		braid_append(text, capacity, "%s, ", kind);
	braid_append(text, capacity, "%zu bytes)\n", size);
}

static void describe(struct braid_list *sends, const char *what, char *text, size_t capacity)
{
	const struct braid_send *first = braid_list_first(sends, struct braid_send, link);

	if (!first)
		return;

	const char *kind = !first->head				 ? NULL
			   : first->head->opcode >= BRAID_ATOMIC ? "atomic"
								 : "RMA";
	braid_describe_queue(text, capacity, what, braid_list_length(sends), kind,
			     first->envelope.flags, first->envelope.tag,
			     braid_send_buffer(first)->length);
}

bool braid_outbox_describe(struct braid_outbox *outbox, char *text, size_t capacity)
{
	describe(&outbox->fenced, "operations behind a fence", text, capacity);
	describe(&outbox->queued,
		 outbox->flow_limits ? "operations that the peer, being flooded, holds back"
				     : "operations that await room on the link",
		 text, capacity);
	describe(&outbox->awaiting, "operations that await the peer's receive or reply", text,
		 capacity);
	describe(&outbox->unconfirmed, "messages that await word of their arrival", text, capacity);
	describe(&outbox->streams, "operations whose data is being sent", text, capacity);
	return any_send(outbox);
}
