/* The channel's two services, frames and transfers, handed to the link that serves the peer. */
#include "channel/internal.h"
#include "gpu/staging.h"

/* Below this, a copy between processes costs more than sending frames. */
#define EXPOSE_SIZE_MIN (16 * BRAID_KIB)
/* A reader on the node can keep up with us, so the room in its ring sets no bound. */
#define COPIED_AT_ONCE (32 * BRAID_KIB)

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
	while (taken < braid_min(data.iov_len, COPIED_AT_ONCE)) {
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

bool braid_channel_favours_rdma(const struct braid_channel *channel,
				const struct braid_buffer *buffer)
{
	return channel->network_tx && braid_bulk_favours_reading(&channel->remote->bulk, buffer);
}

bool braid_channel_seek_rdma(struct braid_channel *channel)
{
	struct braid_paths *paths =
		channel->network_tx ? braid_reliable_paths(channel->network_tx) : NULL;

	if (!paths || !braid_paths_expect_connection(paths))
		return false;
	braid_paths_urge_connection(paths);
	braid_task_ask_for_ticks(braid_paths_task(paths));
	braid_ask_for_promptness(channel->hub->local.attention);
	return true;
}

struct braid_pinning *braid_channel_pin(struct braid_channel *channel,
					const struct braid_buffer *buffer)
{
	if (!braid_channel_favours_rdma(channel, buffer))
		return NULL;
	return braid_pin(&channel->hub->pinner, braid_buffer_direct(buffer), buffer->length,
			 IBV_ACCESS_REMOTE_READ, braid_bulk_nics(&channel->remote->bulk));
}

bool braid_channel_is_pinned(struct braid_channel *channel, struct braid_pinning *pinning)
{
	unsigned nics = channel->remote ? braid_bulk_nics(&channel->remote->bulk) : 0;

	return braid_pinning_cover(pinning, braid_pinning_prefer(pinning, nics));
}

bool braid_channel_expose(struct braid_channel *channel, const struct braid_buffer *buffer,
			  struct braid_pinning *pinning, struct braid_exposure *exposure)
{
	const struct braid_buffer *direct = braid_buffer_direct(buffer);

	if (channel->network_tx)
		braid_paths_note_size(braid_reliable_paths(channel->network_tx), buffer->length);
	if (channel->shm_tx ? !direct || direct->length < EXPOSE_SIZE_MIN : !pinning)
		return false;
	braid_exposure_from_buffer(exposure, direct);
	if (!channel->shm_tx)
		return braid_bulk_expose(&channel->remote->bulk, pinning, exposure);
	exposure->has_offer = direct != buffer;
	return !exposure->has_offer || braid_gpu_offer(direct, &exposure->offer);
}

struct braid_pinning *braid_channel_pin_mr(struct braid_channel *channel,
					   struct braid_cache_entry *mr)
{
	if (!mr->region.range.iov_len || !channel->remote)
		return NULL;
	return braid_pin_mr(&channel->hub->pinner, mr, braid_bulk_nics(&channel->remote->bulk));
}

bool braid_channel_expose_mr(struct braid_channel *channel, struct iovec range,
			     struct braid_pinning *pinning, struct braid_exposure *exposure)
{
	struct braid_buffer buffer;

	braid_buffer_init(&buffer, &range, 1);
	braid_exposure_from_buffer(exposure, &buffer);
	return channel->remote && braid_bulk_expose(&channel->remote->bulk, pinning, exposure);
}

static void finish_on_node(struct braid_shm_pull *pull, bool has_succeeded)
{
	struct braid_transfer *transfer = container_of(pull, struct braid_transfer, on_node);

	transfer->finish(transfer, has_succeeded);
}

/* On a node, data between a GPU and the host goes by frames, and only one side needs a driver. */
void braid_channel_transfer(struct braid_channel *channel, struct braid_transfer *transfer)
{
	if (transfer->exposure.rail_count && channel->remote) {
		braid_bulk_start(&channel->remote->bulk, transfer);
	} else if (!transfer->exposure.rail_count && channel->shm && !transfer->is_write &&
		   !transfer->exposure.has_offer ==
			   (transfer->local->memory == BRAID_HOST_MEMORY)) {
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
