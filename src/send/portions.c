/*
 * Streams a GPU's data by RDMA where no NIC reaches that GPU. The peer reads one *portion* from a
 * bounce buffer while the GPU fills the next, and the processor copies nothing.
 */
#include "send/internal.h"

/* While one send waits for word that its portion was read, the other keeps the link busy. */
#define PORTIONS_PER_PEER 2

void braid_portion_end(struct braid_send *send)
{
	send->outbox->portion_count -= !!send->portion_size;
	send->portion_size = 0;
}

bool braid_portions_suit(const struct braid_send *send)
{
	return send->portion_size ||
	       (!send->takes_no_portions && send->end - send->offset > BRAID_EAGER_MAX &&
		braid_channel_rdma_rails(&send->outbox->channel));
}

static bool fall_back_to_frames(struct braid_send *send)
{
	braid_portion_end(send);
	braid_unpin(send->pinning);
	send->pinning = NULL;
	send->takes_no_portions = true;
	return true;
}

bool braid_portion_send(struct braid_send *send)
{
	struct braid_outbox *outbox = send->outbox;
	struct braid_channel *channel = &outbox->channel;
	struct braid_buffer portion;

	/* Ends: the peer's provider answers each portion, whatever its application does. */
	if (!send->portion_size && outbox->portion_count == PORTIONS_PER_PEER)
		return false;

	struct iovec bytes = braid_stage_lend(braid_send_buffer(send), send->offset, send->end);
	if (!bytes.iov_len)
		return fall_back_to_frames(send);
	braid_buffer_init(&portion, &bytes, 1);
	if (!send->portion_size) {
		send->portion_size = bytes.iov_len;
		outbox->portion_count++;
		braid_unpin(send->pinning);
		send->pinning = braid_channel_pin(channel, &portion);
	}
	if (send->pinning && !braid_channel_is_pinned(channel, send->pinning))
		return false;

	struct braid_exposure exposure;
	if (!send->pinning || !braid_channel_expose(channel, &portion, send->pinning, &exposure))
		return fall_back_to_frames(send);
	return braid_send_exposure(send, BRAID_PORTION, &exposure);
}

/* It has its bounce buffers already, and so goes before the sends that have none. */
void braid_portion_take_next(struct braid_send *send)
{
	send->offset += send->portion_size;
	braid_portion_end(send);
	braid_send_start_streaming(send, send->end);
	braid_list_remove(&send->link);
	braid_list_prepend(&send->outbox->streams, &send->link);
}
