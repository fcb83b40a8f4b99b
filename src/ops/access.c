/*
 * The initiator's side of RMA and atomics. An access is a send that the target answers, so it
 * completes only once it has taken effect. With a key from the target, RMA goes by RDMA instead.
 */
#include "ops/state.h"

ssize_t braid_access(struct braid_peer *peer, const struct braid_access_args *args)
{
	ssize_t room = braid_send_find_room(&peer, 0, args->flags, args->context);
	if (room <= 0)
		return room;

	struct braid_access *access = braid_pool_get(&braid_engine_of(peer)->access_pool);
	if (!access)
		return -FI_ENOMEM;

	bool has_data = args->flags & FI_REMOTE_CQ_DATA;
	access->send = (struct braid_send){
		.peer = peer,
		.envelope = {.flags = BRAID_IS_ACCESS | (has_data ? BRAID_HAS_DATA : 0),
			     .data = has_data ? args->data : 0},
		.flags = args->flags,
		.context = args->context,
		.buffer = args->payload};
	access->head = args->head;
	access->result = args->result;
	access->has_tried_rdma = false;
	peer->access_count++;
	return braid_send_start(&access->send, &args->compared);
}

/* Only the target can say why an access is not allowed, and frames survive a broken connection. */
static void finish_rdma(struct braid_transfer *transfer, bool has_succeeded)
{
	struct braid_send *send = &container_of(transfer, struct braid_access, transfer)->send;
	struct braid_peer *peer = send->peer;

	if (has_succeeded) {
		braid_send_finish(send, 0, NULL);
	} else if (braid_channel_has_ended(&peer->channel)) {
		braid_send_finish(send, FI_EHOSTUNREACH,
				  braid_channel_close_reason(&peer->channel));
	} else {
		braid_send_move(send, BRAID_SEND_QUEUED, &peer->outbox);
		braid_peer_make_pending(peer);
	}
}

bool braid_access_try_rdma(struct braid_access *access)
{
	struct braid_send *send = &access->send;
	struct braid_transfer *transfer = &access->transfer;
	const struct fi_rma_iov *range = access->head.ranges;
	bool is_write = access->head.opcode == BRAID_WRITE;

	/* Frames carry CQ data, and keep a fenced access behind messages that needed no state. */
	if (!send->peer->known_keys.count || access->has_tried_rdma || !(send->flags & FI_RMA) ||
	    send->flags & (FI_REMOTE_CQ_DATA | FI_FENCE) || access->head.range_count != 1 ||
	    !range->len || !braid_keys_find(send->peer, range, is_write, &transfer->exposure))
		return false;
	access->has_tried_rdma = true;
	transfer->local = is_write ? &send->buffer : &access->result;
	transfer->length = range->len;
	transfer->is_write = is_write;
	transfer->finish = finish_rdma;
	braid_send_move(send, BRAID_SEND_AWAY, NULL);
	braid_channel_transfer(&send->peer->channel, transfer);
	return true;
}

static void finish_response(struct braid_receive *receive, int error, const char *text)
{
	if (!error)
		braid_reply_done(&receive->info, 0);
	braid_send_finish(receive->posting.context, error, text);
}

void braid_access_take_response(const struct braid_message_info *info, const char *bytes)
{
	struct braid_peer *peer = info->source;
	struct braid_send *send = braid_map_get(&braid_engine_of(peer)->by_ticket, info->tag);

	if (!send || send->peer != peer || send->state != BRAID_SEND_SENT ||
	    !(send->flags & FI_READ) || info->length != braid_access_of(send)->result.length) {
		braid_reject_frame(peer);
		return;
	}

	struct braid_receive *receive =
		braid_receive_part(peer, send, &braid_access_of(send)->result, finish_response);
	if (!receive)
		return;
	braid_send_move(send, BRAID_SEND_AWAY, NULL);
	braid_receive_match(receive, info, bytes);
}
