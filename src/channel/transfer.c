/* The channel's two services, frames and transfers, handed to the link that serves the peer. */
#include "channel/internal.h"

/* Below this, making the memory readable costs more than sending frames. */
#define EXPOSE_SIZE_MIN (16 * BRAID_KIB)

void *braid_channel_reserve_slowly(struct braid_channel *channel, size_t *size, size_t least)
{
	if (channel->state == BRAID_CHANNEL_IDLE)
		braid_channel_connect(channel);
	if (channel->snapshot)
		braid_channel_remote(channel);
	return braid_channel_reserve_on_link(channel, size, least);
}

size_t braid_channel_lend(struct braid_channel *channel, struct iovec prefix, struct iovec data)
{
	size_t taken = 0;

	if (channel->network_tx)
		return braid_reliable_lend(channel->network_tx, prefix, data);
	while (taken < data.iov_len) {
		size_t size = prefix.iov_len + data.iov_len - taken;
		char *frame = braid_channel_reserve(channel, &size, prefix.iov_len);

		if (!frame)
			break;
		memcpy(frame, prefix.iov_base, prefix.iov_len);
		memcpy(frame + prefix.iov_len, (char *)data.iov_base + taken,
		       size - prefix.iov_len);
		braid_channel_commit(channel, size);
		taken += size - prefix.iov_len;
	}
	return taken;
}

uint32_t braid_channel_lending_mark(const struct braid_channel *channel)
{
	return channel->remote ? braid_reliable_queued(&channel->remote->reliable) : 0;
}

void braid_channel_recall(struct braid_channel *channel, uint32_t mark)
{
	if (channel->remote)
		braid_reliable_recall(&channel->remote->reliable, mark);
}

bool braid_channel_uses_syscalls(const struct braid_channel *channel)
{
	return channel->network_tx &&
	       !braid_lane_is_rdma(braid_paths_primary(braid_reliable_paths(channel->network_tx)));
}

unsigned braid_channel_rdma_rails(const struct braid_channel *channel)
{
	return channel->remote ? braid_paths_rdma_rails(braid_remote_paths(channel->remote)) : 0;
}

struct braid_pinning *braid_channel_expose(struct braid_channel *channel,
					   const struct braid_buffer *buffer,
					   struct braid_exposure *exposure)
{
	exposure->span_count = 0;
	if (channel->network_tx)
		braid_paths_note_size(braid_reliable_paths(channel->network_tx), buffer->length);
	if (buffer->length < EXPOSE_SIZE_MIN ||
	    (!channel->shm_tx && !braid_channel_rdma_rails(channel)))
		return NULL;
	braid_exposure_from_buffer(exposure, buffer);
	if (channel->shm_tx)
		return NULL;

	struct braid_pinning *pinning = braid_bulk_expose(&channel->remote->bulk, buffer, exposure);
	if (!pinning)
		exposure->span_count = 0;
	return pinning;
}

bool braid_channel_expose_mr(struct braid_channel *channel, struct braid_cache_entry *entry,
			     struct braid_exposure *exposure)
{
	struct braid_buffer buffer;

	braid_buffer_init(&buffer, &entry->region.range, 1);
	braid_exposure_from_buffer(exposure, &buffer);
	return buffer.length && channel->remote &&
	       braid_bulk_expose_mr(&channel->remote->bulk, entry, exposure);
}

static void finish_on_node(struct braid_shm_pull *pull, bool has_succeeded)
{
	struct braid_transfer *transfer = container_of(pull, struct braid_transfer, on_node);

	transfer->finish(transfer, has_succeeded);
}

void braid_channel_transfer(struct braid_channel *channel, struct braid_transfer *transfer)
{
	if (transfer->exposure.rail_count && channel->remote) {
		braid_bulk_start(&channel->remote->bulk, transfer);
	} else if (!transfer->exposure.rail_count && channel->shm && !transfer->is_write) {
		transfer->on_node = (struct braid_shm_pull){.exposure = &transfer->exposure,
							    .target = transfer->local,
							    .length = transfer->length,
							    .is_peer_busy = transfer->is_peer_busy,
							    .finish = finish_on_node};
		braid_shm_pull(channel->shm, &transfer->on_node);
	} else {
		transfer->finish(transfer, false);
	}
}

size_t braid_channel_undelivered(const struct braid_channel *channel)
{
	return channel->remote ? braid_reliable_queued(&channel->remote->reliable) -
					 braid_reliable_acked(&channel->remote->reliable)
			       : 0;
}

size_t braid_channel_unread(const struct braid_channel *channel)
{
	return braid_channel_undelivered(channel) +
	       (channel->shm ? braid_shm_unread(channel->shm) : 0);
}

uint32_t braid_channel_taken(const struct braid_channel *channel)
{
	return (channel->remote ? braid_reliable_acked(&channel->remote->reliable) : 0) +
	       (channel->shm ? channel->shm->writer.position - braid_shm_unread(channel->shm) : 0);
}
