/* The channel's two services, frames and reads, handed to the link that serves the peer. */
#include "channel/remote.h"

/* Below this, making the memory readable costs more than sending frames. */
#define EXPOSE_SIZE_MIN (16 * BRAID_KIB)
#define RAIL_OF_THIS_NODE UINT8_MAX

void *braid_channel_reserve_slowly(struct braid_channel *channel, size_t *size, size_t least)
{
	if (unlikely(channel->state == BRAID_CHANNEL_IDLE)) {
		braid_channel_connect(channel);
		if (channel->shm_outlet)
			return braid_shm_reserve(channel->shm_outlet, size, least);
	}
	return channel->network_outlet ? braid_remote_reserve(channel->network_outlet, size, least)
				       : NULL;
}

size_t braid_channel_lend(struct braid_channel *channel, struct iovec prefix, struct iovec data)
{
	size_t taken = 0;

	if (channel->network_outlet)
		return braid_remote_lend(channel->network_outlet, prefix, data);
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

static struct braid_rc_connection *open_connection(const struct braid_channel *channel)
{
	return channel->remote && channel->remote->rc.is_open ? channel->remote->rc.connection
							      : NULL;
}

struct braid_pinning *braid_channel_expose(struct braid_channel *channel,
					   const struct braid_buffer *buffer,
					   struct braid_source *source)
{
	struct braid_rc_connection *connection = open_connection(channel);
	struct braid_pinning *pinning = NULL;
	struct iovec runs[BRAID_IOV_LIMIT];

	*source = (struct braid_source){.rail = RAIL_OF_THIS_NODE};
	if (buffer->length < EXPOSE_SIZE_MIN)
		return NULL;
	if (!channel->shm_outlet) {
		if (connection)
			pinning = braid_pin(buffer, buffer->length, IBV_ACCESS_REMOTE_READ,
					    connection->rail->nic);
		if (!pinning)
			return NULL;
		source->rail = connection->rail->locator.rail;
	}
	source->count = braid_buffer_runs(buffer, 0, buffer->length, runs);
	for (unsigned i = 0; i < source->count; i++) {
		struct braid_span *span = &source->spans[i];

		*span = (struct braid_span){.address = (uintptr_t)runs[i].iov_base,
					    .length = runs[i].iov_len};
		if (pinning)
			span->key =
				braid_region_on(&pinning->regions[i], connection->rail->nic)->rkey;
	}
	return pinning;
}

void braid_channel_pull(struct braid_channel *channel, struct braid_pull *pull)
{
	struct braid_rc_connection *connection = open_connection(channel);

	if (pull->source.rail == RAIL_OF_THIS_NODE) {
		pull->finish(pull, channel->shm && braid_shm_pull(channel->shm, pull));
	} else if (connection && pull->source.rail == channel->remote->rc.peer_rail &&
		   !braid_rc_pull(connection, pull)) {
		braid_hub_use(channel->hub, connection->route.carrier);
	} else {
		pull->finish(pull, false);
	}
}

size_t braid_channel_undelivered(const struct braid_channel *channel)
{
	return channel->remote ? channel->remote->out.queued - channel->remote->out.acked : 0;
}
