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

/* Accesses are counted elsewhere. */
static void list(struct braid_list *sends, enum braid_wait_kind kind, struct braid_waits *waits)
{
	const struct braid_send *first = braid_list_first(sends, struct braid_send, link);

	if (first && braid_send_is_message(first))
		braid_waits_add(
			waits,
			(struct braid_wait){.kind = kind,
					    .count = braid_list_length(sends),
					    .is_tagged = !!(first->envelope.flags & BRAID_TAGGED),
					    .tag = first->envelope.tag,
					    .length = braid_send_buffer(first)->length});
}

void braid_outbox_list_waits(struct braid_outbox *outbox, struct braid_waits *waits)
{
	list(&outbox->awaiting, BRAID_AWAITS_RECEIVE, waits);
	list(&outbox->fenced, BRAID_AWAITS_ROOM, waits);
	list(&outbox->queued, outbox->flow_limits ? BRAID_AWAITS_RELIEF : BRAID_AWAITS_ROOM, waits);
	list(&outbox->unconfirmed, BRAID_AWAITS_DATA, waits);
	list(&outbox->streams, BRAID_AWAITS_DATA, waits);
}
