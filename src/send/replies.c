/* What a peer's replies mean for our sends. */
#include "send/internal.h"

/* Making a connection takes about a tenth of this, unless many are made at once. */
#define CONNECTION_WAIT_NS (20 * BRAID_MS)

void braid_send_start_streaming(struct braid_send *send, size_t length)
{
	/* The peer could not read it. */
	if (unlikely(send->portion_size)) {
		braid_portion_end(send);
		send->takes_no_portions = true;
	}
	braid_unpin(send->pinning);
	send->pinning = NULL;
	send->end = length;
	send->wait_until_ns =
		braid_hub_now_ns(braid_channel_hub(&send->outbox->channel)) + CONNECTION_WAIT_NS;
	send->lent_until = braid_channel_lending_mark(&send->outbox->channel);
	braid_send_move(send, BRAID_SEND_STREAMING, &send->outbox->streams);
	braid_outbox_make_pending(send->outbox);
}

static struct braid_send *find(struct braid_outbox *outbox, uint64_t ticket)
{
	struct braid_send *send = braid_map_get(&braid_outbox_sender(outbox)->by_ticket, ticket);

	return send && send->outbox == outbox ? send : NULL;
}

static bool expects_response(const struct braid_send *send)
{
	return send->head && braid_has_result(send->head->opcode);
}

struct braid_request *braid_outbox_find_access(struct braid_outbox *outbox, uint64_t ticket)
{
	struct braid_send *send = find(outbox, ticket);

	return send && send->state == BRAID_SEND_SENT && expects_response(send)
		       ? braid_send_request(send)
		       : NULL;
}

static void take_done(struct braid_send *send, const struct braid_reply *reply)
{
	struct braid_request *request = braid_send_request(send);
	uint32_t error = reply->error;

	if (braid_send_is_long_eager_size(send))
		send->outbox->is_asked_for_rts = reply->length;
	if (!error && !expects_response(send))
		braid_send_finish(request, 0, NULL);
	else if (error == EFAULT && send->end)
		braid_send_finish(request, EFAULT, "this process cannot read the buffer");
	else if (send->head && error == ENOKEY)
		braid_send_finish(request, ENOKEY, "the target has no open region with this key");
	else if (send->head && error == EACCES)
		braid_send_finish(request, EACCES,
				  "the range is outside the target's region, or lacks permission");
	else if (send->head && error == EIO)
		braid_send_finish(request, EIO, "the target cannot reach its region on a GPU");
	else
		braid_channel_reject_frame(&send->outbox->channel);
}

void braid_outbox_take_reply(struct braid_outbox *outbox, const struct braid_reply *reply)
{
	struct braid_send *send = find(outbox, reply->ticket);
	bool has_sent_rts = send && send->state == BRAID_SEND_RTS_SENT;
	bool is_awaited = has_sent_rts || (send && send->state == BRAID_SEND_SENT);

	if (reply->kind == BRAID_RECEIPTS)
		braid_receipts_take(outbox, reply->length);
	else if (reply->kind == BRAID_FLOW_CONTROL && reply->length <= BRAID_FLOW_LIMITS)
		braid_limits_take(outbox, reply);
	else if (reply->kind == BRAID_CTS && has_sent_rts && reply->length > send->offset &&
		 reply->length <= braid_send_buffer(send)->length)
		braid_send_start_streaming(send, reply->length);
	else if (reply->kind == BRAID_DONE && is_awaited)
		take_done(send, reply);
	else if (reply->kind == BRAID_NEXT && has_sent_rts && send->portion_size &&
		 send->offset + send->portion_size < send->end)
		braid_portion_take_next(send);
	else if (reply->kind == BRAID_REFUSED && is_awaited && braid_send_is_message(send))
		braid_send_finish(braid_send_request(send), EHOSTUNREACH,
				  "the peer closed its endpoint without receiving this message");
	else
		braid_channel_reject_frame(&outbox->channel);
}
